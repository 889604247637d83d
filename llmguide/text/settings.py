"""A text learner's settings, checked, with each default filled in."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

from llmguide.arguments import flag, number, one_of, unknown, whole
from llmguide.core import InputError
from llmguide.models import DEFAULT_MODEL, checkpoints
from llmguide.models.tuning import SMALL_MODEL

OFFLINE = ("bc", "filtered_bc", "mc", "ilql")
PREFERENCE = ("mtpo", "mtpo_tau", "rlhf", "single_turn_rlhf")
ALGOS = (*OFFLINE, "online_filtered_bc", "ppo", "prompted", *PREFERENCE)
_FOR_TOKENS = {"blocks": 1, "batch_size": 16, "learning_rate": 3e-4, "pretrain": 100, "epochs": 1}


@dataclass(frozen=True)
class Settings:
    """Where token mode has another default, it stands in brackets.

    Args:
        mode: "frozen" trains heads on a frozen model's features. "tokens" fine-tunes the model.
        model: `hf:<model or folder>`. "prompted" takes any model, and has the planners' default.
        pretrained: False draws the weights at random, as a control.
        blocks: The lowest blocks that give frozen features, or the top ones that learn (1).
        batch_size: Turns in an update (16).
        learning_rate: Adam's (3e-4).
        online_rate: The share of that rate at which a learner goes on from its BC start.
        gamma: The discount for each turn.
        temperature: Of the agent's sampling, outside training. 0 takes the likeliest.
        beta: MC and ILQL add β·Q to the BC logits, with Q in standard deviations of the returns.
        conservatism: The weight of their cross-entropy term.
        expectile: ILQL's τ.
        keep: The share of episodes, by return, that the filters keep.
        pretrain: The BC updates that online learners start with (100).
        rollouts: The episodes in each online round.
        epochs: The passes over a round (1).
        kl: The weight of the KL term to the BC start, in PPO and in the preference learners.
        entropy: PPO's bonus.
        bc_weight: The weight of a BC loss beside PPO's.
        start_discount: PPO's discount rises from this to `gamma`, over `rise_steps` episodes.
        mixing: μ's share in MTPO-τ's mixture.
        comparisons: The judged pairs that an RLHF reward is fitted to.
    """

    mode: str = "frozen"
    model: Any = SMALL_MODEL
    pretrained: bool = True
    blocks: int = 2
    batch_size: int = 128
    learning_rate: float = 1e-3
    online_rate: float = 0.3
    gamma: float = 0.9
    temperature: float = 1.0
    beta: float = 8.0
    conservatism: float = 0.03
    expectile: float = 0.7
    keep: float = 0.2
    pretrain: int = 300
    rollouts: int = 32
    epochs: int = 2
    kl: float = 0.005
    entropy: float = 0.0
    bc_weight: float = 0.0
    start_discount: float = 1.0
    rise_steps: int = 1000
    mixing: float = 0.0375
    comparisons: int = 1000

    @classmethod
    def of(cls, algo: str, shaped: bool = False, **given: Any) -> Settings:
        defaults = asdict(cls())
        for name in sorted(given.keys() - defaults):
            raise unknown("setting", name, defaults)
        mode = one_of("mode", given.get("mode", "frozen"), ("frozen", "tokens"))
        values = {
            **defaults,
            **(_FOR_TOKENS if mode == "tokens" else {}),
            **({"model": DEFAULT_MODEL, "temperature": 0.0} if algo == "prompted" else {}),
            **({"start_discount": 0.5} if shaped else {}),
            **given,
            "mode": mode,
        }
        for name, default in defaults.items():
            if isinstance(default, bool):
                flag(name, values[name])
            elif isinstance(default, int):
                values[name] = whole(name, values[name], _LEAST.get(name, 1), 10**7)
            elif isinstance(default, float):
                values[name] = number(name, values[name], 0, 1e6 if name in _WEIGHTS else 1)
        if algo != "prompted":
            checkpoints.weights_of(values["model"], algo)
        if algo in PREFERENCE and values["rollouts"] % 2:
            raise InputError("Conversations are compared in pairs. Make rollouts an even number.")
        return cls(**values)


_LEAST = {"pretrain": 0}
_WEIGHTS = ("temperature", "beta", "conservatism", "kl", "entropy", "bc_weight")


def algo_named(name: object) -> str:
    written = str(name).strip().replace("-", "_").replace(" ", "_").replace("τ", "tau")
    return one_of("text learner", written, ALGOS)


def check_task(algo: str, task: object, planned: bool, from_plans: bool) -> None:
    if from_plans and not planned:
        raise InputError('data="plans" needs a planner. Name one, such as "search".')
    if planned and not from_plans and algo != "ppo":
        raise InputError(
            f'A planner shapes the reward of ppo alone. For {algo}, pass data="plans" beside it.'
        )
    if not getattr(task, "rewarded", True) and algo not in ("bc", "prompted", *PREFERENCE):
        raise InputError(
            f"{type(task).__name__} has no reward for {algo}. Use one of: {', '.join(PREFERENCE)}."
        )
