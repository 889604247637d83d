"""`help()` is enough for the routes, the critics, the roles and the text tasks."""

import inspect
import re

import gymnasium as gym
import pytest
from gymnasium.envs.registration import load_env_creator

from llmguide import InputError, abstractions, critics, roles, text
from llmguide.models.tuning_options import TuningKeywords, TuningOptions
from llmguide.roles import tasks
from llmguide.roles.asking import Account
from llmguide.roles.nlrl.actor_critic import ActorCritic
from llmguide.roles.nlrl.worlds import World
from llmguide.text.episodes import Episode

ENTRIES = {str(spec.entry_point) for spec in gym.registry.values()}
PUBLIC = [
    *(getattr(module, name) for module in (critics, roles, tasks) for name in module.__all__),
    *(getattr(abstractions, name) for name in abstractions.__all__),
    *(getattr(text, name) for name in text.__all__),
    *(load_env_creator(entry) for entry in sorted(ENTRIES) if ".text.tasks." in entry),
    *(Account, ActorCritic, Episode, World),
]


def functions_of(public):
    """Each function of ours that `help()` shows, with the text that explains it."""
    if not inspect.isclass(public):
        return [(public, inspect.getdoc(public))]
    return [
        (each, f"{inspect.getdoc(each)}\n{inspect.getdoc(public) * (name == '__init__')}")
        for name, each in inspect.getmembers(public, inspect.isroutine)
        if (name == "__init__" or not name.startswith("_"))
        and name not in getattr(public, "__dataclass_fields__", ())
        and callable(each)  # A `cached_property` is a routine too.
        and str(getattr(each, "__module__", "")).startswith("llmguide")
    ]


@pytest.mark.parametrize("public", PUBLIC, ids=lambda public: public.__name__)
def test_each_argument_is_named_and_explained(public):
    functions = functions_of(public)
    assert functions
    assert not [
        f"{function.__qualname__}({parameter})"
        for function, doc in functions
        for name, parameter in inspect.signature(function).parameters.items()
        if name != "self" and not re.search(rf"^    {name}( \(.*\))?: ", doc, re.MULTILINE)
    ]


def test_the_tuning_keywords_are_the_tuning_options():
    assert list(TuningKeywords.__annotations__) == list(TuningOptions.model_fields)
    with pytest.raises(InputError, match=r"Unknown tuning option 'block'.*'blocks'"):
        roles.LID(tasks.Kitchen(), block=1)
