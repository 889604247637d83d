"""Language models by name, with caps, a disk cache and transcripts."""

from llmguide.models.loading import load_model
from llmguide.models.options import DEFAULT_MODEL

__all__ = ["DEFAULT_MODEL", "load_model"]
