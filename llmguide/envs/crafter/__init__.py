"""Crafter as a gymnasium env, and as a compiled vector env."""
