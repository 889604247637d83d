"""A checkpoint as an agent by itself, with no copy of the data or the env that it learned from."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

import torch

from llmguide.core import InputError, ModelError, Record
from llmguide.models import checkpoints as model_files
from llmguide.models.records import digest
from llmguide.text import checkpoints
from llmguide.text.networks.base import Network
from llmguide.text.networks.modes import network_for
from llmguide.text.settings import FOLLOW_THE_DATA, Settings

_FIXED = ("mode", "blocks", "pretrained")
_PROBE = "Hello.\n> How can I help?\nIt is 12 o'clock."


def agent_record(network: Network, settings: Settings, given: Mapping[str, object]) -> Record:
    """What a checkpoint holds for `SavedAgent`."""
    return {
        "settings": dict(settings),
        "given": sorted(given),
        "seed": network.seed,
        "repertoire": network.repertoire(),
        "probe": _probe(network),
    }


class SavedAgent:
    def __init__(self, place: str | os.PathLike[str]) -> None:
        self._folder = folder = Path(place).expanduser()
        self.record = checkpoints.read(folder)
        if "agent" not in self.record:
            raise InputError(
                f"{folder / checkpoints.NAME} is from a release whose checkpoints need their data. "
                "Once, make the Learner as it was made then, and call its load and then its save."
            )
        with checkpoints.whole(folder):
            self._agent, identity = self.record["agent"], self.record["identity"]
            self.algo, self._revision = str(identity["algo"]), identity["model's revision"]
            self._settings = dict(Settings.of(self._agent["settings"]))
            self._given = [name for name in self._settings if name in self._agent["given"]]
            self.steps, self.history = int(self.record["steps"]), list(self.record["history"])
            self.digest = digest([*self._agent["probe"].tolist(), self.steps])[:12]

    def given(self, changes: Mapping[str, object]) -> dict[str, object]:
        """The settings to go on with: those that were passed then, and `changes` over them."""
        kept = {name: self._settings[name] for name in (*self._given, *_FIXED, "temperature")}
        chosen = dict(Settings.of({**kept, **changes}))
        for name in (name for name in _FIXED if chosen[name] != kept[name]):
            raise InputError(f"This agent's {name} is {kept[name]!r} for good. Leave {name} out.")
        return {**kept, **changes} if "model" in changes else {**kept, **changes, **self._model()}

    def followed(self) -> dict[str, object]:
        """The settings that its data decided."""
        return {name: self._settings[name] for name in FOLLOW_THE_DATA}

    def network(self, settings: Settings, device: torch.device) -> Network:
        folder, weights = self._folder, self.record["weights"]
        with checkpoints.whole(folder):
            network = network_for(
                [], settings, self._agent["seed"], device, self._agent["repertoire"]
            )
            own = {k.removeprefix("network."): v for k, v in weights.items() if _is_networks(k)}
            checkpoints.put_weights(folder, own, network)
            then, now = self._agent["probe"], _probe(network)
            if (now - then).norm() <= 0.01 * then.norm():
                return network
        raise InputError(
            f"The agent in {folder} was built on {self._settings['model']}, and {settings.model} "
            'now has other weights. Name a copy of that model, as in model="hf:<folder>".'
        )

    def _model(self) -> dict[str, object]:
        """At the revision that it had, if it is on the Hub."""
        model = str(self._settings["model"])
        try:
            source = model_files.weights_of(model, self.algo)
        except ModelError as error:
            raise InputError(
                f"The agent in {self._folder} is built on a model that is not here: {error} Pass "
                'its new place, as in model="hf:<folder>".'
            ) from None
        if isinstance(source, str) and model_files.revision(source) != self._revision:
            model = f"hf:{model_files.repository(source)}@{self._revision}"
        return {"model": model}


def _is_networks(name: str) -> bool:
    return name.startswith("network.")


@torch.no_grad()
def _probe(network: Network) -> torch.Tensor:
    """It depends on the weights that a checkpoint leaves out, and so tells if they have changed."""
    return network.states([_PROBE])[0].cpu()
