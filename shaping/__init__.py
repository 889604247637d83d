"""Turns plans into potentials, and potentials into rewards and sub-goal signals."""
