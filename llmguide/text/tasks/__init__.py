"""Small versions of LMRL-Gym's tasks, and of MTPO's Education Dialogue."""
