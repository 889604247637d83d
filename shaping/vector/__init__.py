"""Shapes a gymnasium vector env, with one `ShapedEnv` for each of its envs."""
