"""The two ways in which a language model becomes a policy with values."""
