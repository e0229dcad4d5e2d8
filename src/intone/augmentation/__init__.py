"""Waveform transforms, for training augmentation and for robustness evaluation."""
