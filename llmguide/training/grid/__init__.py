"""The policy with memory for grid levels, and the code that trains it."""
