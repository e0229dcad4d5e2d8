"""Encoders, which map features to a sequence of hidden states."""
