"""Training data: features, sampling and collation."""
