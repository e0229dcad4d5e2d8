"""Export of a saved model as one ONNX graph, from a waveform to calibrated scores."""
