"""The part of a study that a figure or a table shows, and the names that it shows it by."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from llmguide.arguments import number, unknown
from llmguide.core import InputError
from llmguide.numerals import shown
from llmguide.studies.groups import Group, algo_label
from llmguide.studies.summary import WIDTH, Names, Summary


@dataclass(frozen=True)
class Selection:
    """`arms`, `envs` and `algos` each map the chosen names, in order, to what is shown for them.

    `width` is in inches, and `labels` are the user's own.
    """

    summary: Summary
    width: float
    arms: dict[str, str]
    envs: dict[str, str]
    algos: dict[str, str]
    labels: dict[str, str]

    @classmethod
    def of(
        cls,
        summary: Summary,
        width: float = WIDTH,
        arms: Names = None,
        envs: Names = None,
        algos: Names = None,
        labels: Mapping[str, str] | None = None,
    ) -> Selection:
        all_envs, all_algos, all_arms = zip(*summary.groups, strict=True)
        usual = {
            "arm": {arm: arm for arm in all_arms},
            "env": short_titles(all_envs),
            "algo": {algo: algo_label(algo) for algo in all_algos},
        }
        own = _labels(labels, usual.values())
        arms_shown, envs_shown, algos_shown = (
            {name: own.get(name, own.get(known[name], known[name])) for name in chosen}
            for (kind, known), given in zip(usual.items(), (arms, envs, algos), strict=True)
            for chosen in [_chosen(kind, given, known)]
        )
        inches = number("width", width, 3, 20)
        return cls(summary, inches, arms_shown, envs_shown, algos_shown, own)

    @property
    def groups(self) -> list[Group]:
        every = self.summary.groups
        return [every[e, algo, arm] for e in self.envs for algo in self.algos for arm in self.arms]

    def is_whole(self) -> bool:
        """Whether it shows what it would if nothing were chosen, in the same order."""
        return self._shown() == Selection.of(self.summary)._shown()

    def _shown(self) -> list[object]:
        names = (list(each.items()) for each in (self.arms, self.envs, self.algos))
        return [self.width, self.labels, *names]

    def legend(self, arm: str) -> str:
        """The user's label, or else its name with what sets it apart from the rest of its row."""
        if arm in self.labels:
            return self.arms[arm]
        groups = [group for group in self.groups if group.arm == arm]
        learners = (algo_label(group.learner) for group in groups if group.learner != group.algo)
        remarks = dict.fromkeys([*learners, *(group.caveat for group in groups if group.caveat)])
        return f"{arm} ({', '.join(remarks)})" if remarks else arm


def short_titles(envs: Iterable[str]) -> dict[str, str]:
    """DoorKey-8x8 for MiniGrid-DoorKey-8x8-v0. Envs that would share a title get longer ones."""
    forms = {}
    for env in envs:
        bare = re.sub(r"^(.*[:/])?((MiniGrid|BabyAI)-)?(?=.)", "", env)
        versionless = [re.sub(r"(?<=.)-v\d+$", "", each) for each in (bare, env)]
        forms[env] = [versionless[0], bare, versionless[1], env]
    while True:
        counts = Counter(own[0] for own in forms.values())
        if not (shared := [own for own in forms.values() if counts[own[0]] > 1 and own[1:]]):
            return {env: own[0] for env, own in forms.items()}
        for own in shared:
            del own[0]


def _chosen(kind: str, given: object, known: dict[str, str]) -> list[str]:
    if given is None:
        return list(known)
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not names or not all(isinstance(name, str) for name in names):
        raise InputError(f"{kind}s must be one name or a list of names, not {shown(given)}.")
    spellings = {title: name for name, title in known.items()} | {name: name for name in known}
    for name in names:
        if name not in spellings:
            raise unknown(kind, name, spellings)
    return [spellings[str(name)] for name in names]


def _labels(labels: object, known: Iterable[dict[str, str]]) -> dict[str, str]:
    if labels is None:
        return {}
    if not isinstance(labels, Mapping) or not all(isinstance(v, str) for v in labels.values()):
        raise InputError(
            f'labels must map names to texts, as {{"guided": "Ours"}} does, not {shown(labels)}.'
        )
    names = [name for each in known for name in (*each.values(), *each)]
    for name, label in labels.items():
        if name not in names:
            raise unknown("name to label", name, names)
        if not label.strip():
            raise InputError(f"The label for {name!r} is empty. Give it a text.")
    return dict(labels)


def wrapped(text: str, room: float, measure: Callable[[str], float]) -> list[str]:
    """Lines no wider than `room`, broken between words where it can be, and else within them."""

    def pieces(part: str, breaks: tuple[str, ...]) -> list[str]:
        if not breaks or measure(part.rstrip()) <= room:
            return [part]
        return [each for piece in re.split(breaks[0], part) for each in pieces(piece, breaks[1:])]

    lines, plain = [""], " ".join("".join(c if c.isprintable() else " " for c in text).split())
    for piece in pieces(plain, ("(?<= )", "(?<=[_/:-])(?! )", "(?<=[a-z])(?=[A-Z])", "(?! )")):
        if lines[-1] and measure((lines[-1] + piece).rstrip()) > room:
            lines.append("")
        lines[-1] += piece
    return [line.strip() for line in lines]
