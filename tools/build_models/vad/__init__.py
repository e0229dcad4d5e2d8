"""Data and training of the bundled VAD model. Run `tools.build_models.train_vad`."""
