"""Envs that SB3 can train on: encoders, action slip, and the compiled vector env."""
