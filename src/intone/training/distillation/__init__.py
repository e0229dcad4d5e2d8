"""Knowledge distillation: training a small network to imitate a larger one, without labels."""
