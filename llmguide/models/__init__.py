"""Language models by name, with caps, a disk cache and transcripts."""

from llmguide.models.loading import DEFAULT_MODEL, load_model

__all__ = ["DEFAULT_MODEL", "load_model"]
