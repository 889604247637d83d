"""Crafter as a gymnasium env, and as a compiled vector env."""

import llmguide.abstractions.jit  # noqa: F401  # It finds a cache for the game's own kernels too.
