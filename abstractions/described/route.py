"""The route from a sentence and the names of some variables."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field

import gymnasium as gym
import numpy as np

from llmguide.abstractions.described.graph import LearnedGraph
from llmguide.abstractions.described.names import MAX_SENTENCE, check_fit, check_names
from llmguide.abstractions.described.variables import Variables
from llmguide.core import Abstraction, InputError, Record


@dataclass(frozen=True)
class FromDescription:
    """An abstraction that a model guesses, and that experience corrects while the agent trains.

    The planner's model makes the guesses. With `planner="search"` there are none. Each `wrap` and
    each run starts afresh, and keeps what it learns as a `LearnedGraph`.

    Args:
        sentence: What the task is. It must share a word with the name of some variable.
        variables: A name for each entry of the observation. Or a function of `(obs, info)` that
            gives a dict from names to values. Or for each name an index or key into the
            observation, or a function of it. Left out, a Dict observation's keys are the names.
            A value is a flag, a count, a real number or a point, which is None when out of sight.
        graph: A `LearnedGraph` to start from, or the path of one. No model is then asked.
    """

    sentence: str
    variables: Variables = None
    graph: LearnedGraph | str | os.PathLike[str] | None = field(default=None, kw_only=True)
    costly = True

    def __post_init__(self) -> None:
        sentence, variables = self.sentence, self.variables
        if not (isinstance(sentence, str) and sentence.strip() and len(sentence) <= MAX_SENTENCE):
            raise InputError(
                f'The task must be a sentence of up to {MAX_SENTENCE:,} characters, such as "Light '
                f'the stove.", not {sentence!r:.100}.'
            )
        if variables is not None and not callable(variables):
            if isinstance(variables, str | bytes | set | frozenset) or not hasattr(
                variables, "__len__"
            ):
                raise InputError(
                    "variables must be a list of names in the observation's order, a dict, or a "
                    f"function of (obs, info), not {variables!r:.100}."
                )
            check_names(variables if isinstance(variables, list | tuple) else [*variables])
            plain = variables.tolist() if isinstance(variables, np.ndarray) else variables
            kept = dict(plain) if isinstance(plain, Mapping) else tuple(plain)
            check_fit(sentence, [*kept])
            vars(self)["variables"] = kept
        if not isinstance(self.graph, LearnedGraph | None):
            vars(self)["graph"] = LearnedGraph.load(self.graph)

    def bind(self, env: gym.Env, seed: int) -> Abstraction:
        """An abstraction that has learned nothing yet. It takes no step, and asks no model.

        Args:
            env: The env to read.
            seed: Of the sample that it keeps of its steps.
        """
        return self._bound(self.graph if isinstance(self.graph, LearnedGraph) else None, seed)

    def restore(self, env: gym.Env, learned: Record) -> Abstraction:
        """An abstraction that starts from what another has learned.

        Args:
            env: The env to read.
            learned: That abstraction's attribute of this name, which a saved run keeps.
        """
        return self._bound(LearnedGraph.from_record(learned), 0)

    def _bound(self, graph: LearnedGraph | None, seed: int) -> Abstraction:
        # They need numba and scipy.
        from llmguide.abstractions.described.abstraction import DescribedAbstraction
        from llmguide.abstractions.described.planner import Shared

        return DescribedAbstraction(self.variables, Shared(self.sentence, seed, graph))
