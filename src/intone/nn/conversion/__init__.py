"""Conversion of transformers audio classifiers to ONNX networks."""
