"""The README's first example."""

from llmguide.abstractions import FromDescription
from llmguide.envs.bakery import NAMES

cake = FromDescription("Bake a cake.", NAMES)
