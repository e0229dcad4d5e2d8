"""Few-shot adaptation of a saved model, and active learning to select the clips to label."""
