"""Turns plans into potentials, and potentials into rewards and sub-goal signals."""

from llmguide.shaping.wrapper import wrap

__all__ = ["wrap"]
