"""What was guessed and learned about a task, in the form that users read, save and correct."""

from __future__ import annotations

import json
import os
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from llmguide import registry
from llmguide.abstractions.described.names import MAX_COORDINATES, MAX_NAME, MAX_VARIABLES
from llmguide.arguments import AnyCase
from llmguide.core import InputError, NotebookDisplay, Record
from llmguide.inputs import read_text
from llmguide.outputs import own_file, write_text

FORMAT, FORMAT_VERSION, MAX_MIB = "llmguide-graph", 1, 32
THE_GOAL = "the goal"

Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME)]
Amount = Annotated[float, Field(ge=-1e30, le=1e30)]
Status = Literal["guessed", "confirmed", "refuted"]


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class NeedEntry(_Entry):
    name: Name
    status: Annotated[Status, AnyCase] = "confirmed"
    chance: float | None = Field(default=None, ge=0, le=1)
    at_least: Amount | None = None
    at_most: Amount | None = None
    uses: float = Field(default=0, ge=0, le=1e30)
    when: Annotated[Literal["always", "first", "earlier", "together"], AnyCase] = "always"

    @model_validator(mode="after")
    def _has_one_bound(self) -> Self:
        if self.at_least is not None and self.at_most is not None:
            raise ValueError("give at_least and at_most as two needs")
        return self

    @property
    def amount(self) -> str:
        """In words. It is empty for a plain "have some"."""
        plain = self.at_least in (None, 1, self.uses)
        words = [
            "" if self.at_most is None else f"at most {self.at_most:.4g}",
            "" if plain else f"at least {self.at_least:.4g}",
            f"uses {self.uses:g}" * bool(self.uses),
            self.when * (self.when in ("earlier", "together")),
        ]
        return ", ".join(filter(None, words))


class NearEntry(_Entry):
    point: Name
    to: Name | None = None
    offset: list[Amount] = Field(default=[], max_length=MAX_COORDINATES)


class StepEntry(_Entry):
    seen: int = Field(default=0, ge=0)
    gives: Amount | None = Field(default=1, gt=0)
    needs: list[NeedEntry] = Field(default=[], max_length=4 * MAX_VARIABLES)
    near: NearEntry | None = None


class WallsEntry(_Entry):
    point: Name
    corner: tuple[Amount, Amount]
    cell: Amount = Field(gt=0)
    tolls: list[Annotated[str, Field(pattern=r"^[0-9]{1,3}( [0-9]{1,3})*$", max_length=600)]] = (
        Field(min_length=2, max_length=256)
    )

    @model_validator(mode="after")
    def _is_two_tables(self) -> Self:
        if len(self.tolls) % 2 or len({row.count(" ") for row in self.tolls}) > 1:
            raise ValueError("tolls must be an even number of rows of one length")
        return self


class GraphFile(_Entry):
    sentence: str = ""
    goal: StepEntry = StepEntry()
    rises: dict[Name, StepEntry] = Field(default={}, max_length=MAX_VARIABLES)
    falls: dict[Name, StepEntry] = Field(default={}, max_length=MAX_VARIABLES)
    worth: Amount | None = Field(default=None, gt=0)
    walls: WallsEntry | None = None


class Edge(NamedTuple):
    """`target` needs `need`.

    Attributes:
        need: A variable's name.
        target: Another's, or "NAME falls", or None for the goal.
        status: "guessed", "confirmed" or "refuted".
        note: How much it needs, or that it must be near, in words.
        chance: The model's, if it guessed this edge.
    """

    need: str
    target: str | None
    status: Status
    note: str
    chance: float | None


@dataclass(frozen=True, repr=False)
class LearnedGraph(NotebookDisplay):
    """What `FromDescription` knows of a task. A notebook draws it, and `print` lists it.

    Attributes:
        contents: The entries of its file, as attributes.
    """

    contents: GraphFile

    @property
    def edges(self) -> list[Edge]:
        """Every need that was guessed or found."""
        found = []
        for target, step in self.steps().items():
            for need in step.needs:
                found.append(Edge(need.name, target, need.status, need.amount, need.chance))
            if near := step.near:
                note = f"near {near.point}" if near.to else f"at {tuple(near.offset)}"
                found.append(Edge(near.to or near.point, target, "confirmed", note, None))
        return found

    def telling_edges(self) -> list[Edge]:
        """Without those that say only that a thing came earlier, where a chain of needs says so."""
        edges, direct = self.edges, defaultdict(list)
        for edge in edges:
            if edge.status == "confirmed" and edge.note != "earlier":
                direct[edge.target].append(edge.need)

        @cache
        def drawn_on(target: str | None) -> set[str | None]:
            found, queue = {target}, [target]
            for name in queue:
                queue += (new := [need for need in direct[name] if need not in found])
                found.update(new)
            return found

        return [e for e in edges if not (e.note == "earlier" and e.need in drawn_on(e.target))]

    def steps(self) -> dict[str | None, StepEntry]:
        """By the names that `Edge.target` has."""
        falls = {f"{name} falls": step for name, step in self.contents.falls.items()}
        return dict([(None, self.contents.goal), *self.contents.rises.items(), *falls.items()])

    def __repr__(self) -> str:
        """It leaves out the guesses that were not confirmed, but for each step's likeliest."""
        lines: dict[str | None, list[str]] = {name: [] for name in self.steps()}
        ranked = sorted(
            self.telling_edges(), key=lambda e: (e.status != "confirmed", -(e.chance or 0))
        )
        doubted = set()
        for edge in ranked:
            if edge.status == "confirmed" or edge.target not in doubted:
                about = ", ".join(filter(None, [edge.status, edge.note]))
                lines[edge.target].append(f"{edge.need} ({about})")
            if edge.status != "confirmed":
                doubted.add(edge.target)
        listed = (
            f"{name or THE_GOAL}: {'; '.join(needs)}" for name, needs in lines.items() if needs
        )
        return "\n".join([self.contents.sentence, *listed])

    def figure(self) -> Any:
        """A matplotlib figure of the part that leads to the goal."""
        return registry.load(registry.GRAPH_FIGURE)(self)

    def record(self) -> Record:
        """The contents of its file."""
        plain = self.contents.model_dump(mode="json", exclude_defaults=True)
        for step in (
            plain.get("goal", {}),
            *(s for k in ("rises", "falls") for s in plain.get(k, {}).values()),
        ):
            step["needs"] = [
                {"name": "", "status": "confirmed", **n} for n in step.get("needs", ())
            ]
        return {"format": FORMAT, "version": FORMAT_VERSION, **plain}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as JSON, which you can correct by hand.

        Args:
            path: The file, which may replace only another graph. Its folder is made if need be.
        """
        text = json.dumps(self.record(), indent=2, ensure_ascii=False)
        write_text(own_file(path, f'"{FORMAT}"'.encode()), text + "\n")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> LearnedGraph:
        """Read one that was saved.

        Args:
            path: A file from `save`, or the folder of a saved run.
        """
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"A graph is a LearnedGraph or the path of one, not {path!r:.100}.")
        file = Path(path).expanduser()
        file = file / "run.json" if file.is_dir() else file
        try:
            record = json.loads(read_text(file, MAX_MIB, "a graph"), object_pairs_hook=_table)
        except (json.JSONDecodeError, RecursionError, _DoubledKeyError) as error:
            raise InputError(f"{file} is not valid JSON: {error}. Mend it.") from None
        match record:
            case {"format": "llmguide-run", "learned": {"abstraction": inner}}:
                record = inner
        return cls.from_record(record, str(file))

    @classmethod
    def from_record(cls, record: object, place: str = "The record") -> LearnedGraph:
        """The reverse of `record`.

        Args:
            record: Plain values, as JSON holds them.
            place: What an error calls them.
        """
        if not isinstance(record, dict) or record.get("format") != FORMAT:
            raise InputError(
                f'{place} holds no graph from FromDescription, whose "format" is "{FORMAT}".'
            )
        if (version := record.get("version")) != FORMAT_VERSION:
            raise InputError(
                f"{place} has format version {version!r:.20}, and this llmguide reads version "
                f"{FORMAT_VERSION}. Upgrade llmguide, or mend the number if you wrote the file."
            )
        try:
            rest = {key: value for key, value in record.items() if key not in ("format", "version")}
            return cls(GraphFile.model_validate(rest))
        except ValidationError as error:
            first = error.errors()[0]
            where = " > ".join(map(str, first["loc"]))
            raise InputError(
                f"{place}, at {where:.200}: {first['msg']}. Mend that entry."
            ) from None


class _DoubledKeyError(Exception):
    pass


def _table(pairs: list[tuple[str, object]]) -> Record:
    """JSON would keep only the last of two entries for one name."""
    for key, count in Counter(key for key, _ in pairs).most_common(1):
        if count > 1:
            raise _DoubledKeyError(f"it has the key {key!r:.100} twice")
    return dict(pairs)
