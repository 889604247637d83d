"""A policy for symbolic Crafter. Saved models name it here, so it must not move."""

from __future__ import annotations

import math
from functools import cache
from typing import Any, cast

import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from torch import Tensor, nn

from llmguide.abstractions.crafter import scene as c
from llmguide.arguments import whole
from llmguide.core import InputError
from llmguide.envs.crafter.symbols import SYMBOLS
from llmguide.shaping.potentials import SIGNAL_SIZE

KINDS = len(c.MATERIALS) + len(c.LOOKS) - 2
CELLS = (2 * c.VIEW_X + 1) * (2 * c.VIEW_Y + 1)
FACING = SYMBOLS - 6
FALL, FARTHEST = 0.25, c.VIEW_X + c.VIEW_Y
SUMS, NEARESTS = 5, 3


@cache
def pools(device: torch.device) -> Tensor:
    """For each direction, a row of weights over the cells for each sum and each nearest thing.

    Weights of the second kind fall so fast that a sum's logarithm tells the least distance.
    """
    x, y = torch.cartesian_prod(
        torch.arange(-c.VIEW_X, c.VIEW_X + 1), torch.arange(-c.VIEW_Y, c.VIEW_Y + 1)
    ).T
    dx, dy = torch.tensor(c.DX)[:, None], torch.tensor(c.DY)[:, None]
    ahead, aside = x * dx + y * dy, (x * dy + y * dx).abs()
    rows = [(ahead == a) & (aside == b) for a, b in ((1, 0), (1, 1), (2, 0), (2, 1))]
    rows.append((ahead > aside) / 6)
    near = FALL ** (ahead + aside - 1.0) * (ahead > 0)
    rows += [near, near * (aside == 0), near * (ahead > aside)]
    return torch.stack(rows, 1).flatten(0, 1).to(device, torch.float32)


class Compass(nn.Module):
    """From an observation to the actions' logits, and to the value head's inputs."""

    latent_dim_pi, latent_dim_vf = len(c.ACTIONS), 64

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.whole = nn.Linear(inputs - CELLS * KINDS + 2 * KINDS, 2 * width)
        self.way = nn.Linear((SUMS + NEARESTS + 1) * KINDS + 2, width)
        self.across = nn.Linear(3 * width, width)
        self.deeper, self.back = nn.Linear(width, width // 2), nn.Linear(width, width // 2)
        self.move, self.other = nn.Linear(width // 2, 1), nn.Linear(width, len(c.ACTIONS) - 4)
        self.value = nn.Linear(width, self.latent_dim_vf)

    def forward(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        view, rest = obs[:, : CELLS * KINDS].unflatten(1, (CELLS, KINDS)), obs[:, CELLS * KINDS :]
        pooled = (pools(obs.device) @ view).unflatten(1, (4, -1))
        sums, near = pooled.split([SUMS, NEARESTS], 2)
        near = 1 - near.clamp(min=FALL**FARTHEST).log() / (FARTHEST * math.log(FALL))
        nearest, beside = near[:, :, 0].amax(1), sums[:, :, :2].amax((1, 2)).clamp(max=1)
        leads = (1 + 5 * (near[:, :, 0] - nearest[:, None])).relu() * (nearest[:, None] > 0.01)
        facing = obs[:, FACING : FACING + 4, None]
        behind = facing.unflatten(1, (2, 2)).flip(2).flatten(1, 2)
        shared, own = self.whole(torch.cat([rest, nearest, beside], 1)).chunk(2, 1)
        ways = torch.cat([sums.flatten(2), near.flatten(2), leads, facing, behind], 2)
        ways = (self.way(ways) + shared[:, None]).relu()
        summary = torch.cat([own.relu(), ways.mean(1), (ways * facing).sum(1)], 1)
        summary = self.across(summary).relu()
        moves = self.move((self.deeper(ways) + self.back(summary)[:, None]).relu())[..., 0]
        other = self.other(summary)
        return torch.cat([other[:, :1], moves, other[:, 1:]], 1), self.value(summary).relu()

    def forward_actor(self, obs: Tensor) -> Tensor:
        return self(obs)[0]

    def forward_critic(self, obs: Tensor) -> Tensor:
        return self(obs)[1]


class CompassPolicy(ActorCriticPolicy):
    """A policy for symbolic Crafter that judges all four moves with the same weights.

    For each direction, it is given what lies just ahead and how near the nearest thing of each kind
    is. All of that is worked out from the present observation.

    Args:
        observation_space: That of `llmguide/CrafterSymbolic-v0`, with or without the signal.
        action_space: Crafter's 17 actions. SB3 passes both spaces.
        *args: The other arguments of SB3's `ActorCriticPolicy`, in its order.
        width: The number of units in its widest layers.
        **kwargs: The other arguments of that SB3 class, by name.
    """

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        *args: Any,
        width: int = 128,
        **kwargs: Any,
    ) -> None:
        fits = observation_space.shape in ((SYMBOLS,), (SYMBOLS + SIGNAL_SIZE,))
        if not fits or action_space != spaces.Discrete(len(c.ACTIONS)):
            raise InputError(
                "CompassPolicy needs the observations and actions of llmguide/CrafterSymbolic-v0, "
                f"not shape {observation_space.shape} and {action_space}. Leave out `policy`."
            )
        self.width = whole("width", width, 2, 4096)
        super().__init__(observation_space, action_space, *args, **kwargs)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {"width": self.width}

    def _build_mlp_extractor(self) -> None:
        self.mlp_extractor: Any = Compass(self.features_dim, self.width)

    def _build(self, lr_schedule: Any) -> None:
        """SB3's last layer starts as the identity, so the heads get its usual small weights."""
        super()._build(lr_schedule)
        nn.init.eye_(cast(nn.Linear, self.action_net).weight)
        with torch.no_grad():
            for head in (self.mlp_extractor.move, self.mlp_extractor.other):
                head.weight *= 0.01
