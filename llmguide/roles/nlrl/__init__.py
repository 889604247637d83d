"""Natural Language RL (Feng et al., 2024, arXiv:2411.14251): values that are text."""
