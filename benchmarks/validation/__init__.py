"""The validation benchmark, on which the bundled models' methods and thresholds are selected."""
