"""Training recipes on SB3, their results, and the fast learners."""
