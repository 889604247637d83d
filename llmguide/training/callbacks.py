"""The SB3 callbacks that watch a run."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Never

from stable_baselines3.common.callbacks import BaseCallback
from tqdm import tqdm

from llmguide.training.curve import Curve
from llmguide.training.episodes import WINDOW, Episodes
from llmguide.training.progress import progress_bar


class EpisodeRecorder(BaseCallback):
    def __init__(self, episodes: Episodes) -> None:
        super().__init__()
        self._episodes = episodes

    def _on_step(self) -> bool:
        for env in self.locals["dones"].nonzero()[0].tolist():
            self._episodes.add(self.num_timesteps, self.locals["infos"][env])
        return True


class Pauses(BaseCallback):
    """Calls a run's `pause` before each rollout, where no update and no step is half done."""

    def __init__(self, pause: Callable[[], None]) -> None:
        super().__init__()
        self._pause = pause

    def _on_step(self) -> bool:
        return True

    def _on_rollout_start(self) -> None:
        self._pause()


class Evaluations(BaseCallback):
    """Evaluates before training, and after the update that passes each of a curve's marks.

    Where a rollout would run past the budget, training ends there instead. So the last evaluation
    is of the policy that stood at the budget, whatever the size of an arm's rollouts.
    """

    def __init__(self, curve: Curve, evaluate: Callable[[], Mapping[str, float | None]]) -> None:
        super().__init__()
        self._curve, self._evaluate, self._budget = curve, evaluate, int(curve.marks[-1])

    def _on_step(self) -> bool:
        return self.num_timesteps <= self._budget

    def _on_rollout_start(self) -> None:
        self._curve.update(min(self.model.num_timesteps, self._budget), self._evaluate)

    def _on_training_end(self) -> None:
        self._on_rollout_start()


class ProgressBar(BaseCallback):
    def __init__(self, label: str, steps: int, episodes: Episodes) -> None:
        super().__init__()
        self._label, self._steps, self._episodes = label, steps, episodes
        self._bar: tqdm[Never] | None = None

    def _on_training_start(self) -> None:
        self._bar = progress_bar(self._label, self._steps, "steps", done=self.model.num_timesteps)

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        assert self._bar is not None
        if recent := self._episodes.returns[-WINDOW:]:
            self._bar.set_postfix_str(f"task return {sum(recent) / len(recent):.2f}", refresh=False)
        self._bar.update(min(self.num_timesteps, self._steps) - self._bar.n)

    def _on_training_end(self) -> None:
        self.close()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
