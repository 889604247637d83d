"""Crafter's tech tree as a planning problem."""

import llmguide.abstractions.jit  # noqa: F401  # It finds a cache for the game's own kernels too.
