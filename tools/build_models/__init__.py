"""Scripts that train and export the bundled models."""
