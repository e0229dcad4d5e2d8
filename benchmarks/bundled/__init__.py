"""Evaluation of the bundled models, and the comparison that selected their training method."""
