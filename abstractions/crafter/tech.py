"""What each achievement takes and gives, from the crafter package's own recipes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from llmguide.inputs import extra

VITALS = ("health", "food", "drink", "energy")


def recipes() -> Any:
    return extra("crafter", "crafter").constants


@dataclass(frozen=True)
class Step:
    """One action that earns an achievement.

    `target` is what the agent must walk to and face. `builds` is what it leaves standing, and
    `needs` what must stand: within one cell for a `make_` step, and anywhere for the plant.
    """

    name: str
    uses: Mapping[str, int] = field(default_factory=dict)
    tools: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    gives: Mapping[str, int] = field(default_factory=dict)
    builds: str = ""
    target: str = ""

    @property
    def phrase(self) -> str:
        return self.name.replace("_", " ")


# The package has these in its code, and not in its data.
_WITHOUT_RECIPE = (
    Step("defeat_skeleton", target="skeleton"),
    Step("defeat_zombie", target="zombie"),
    Step("eat_cow", target="cow"),
    Step("eat_plant", needs=("plant",), target="ripe plant"),
    Step("wake_up"),
)


class TechTree:
    """`steps` are in the package's order of achievements. `caps` leaves out the vitals."""

    def __init__(self) -> None:
        data = recipes()
        self.caps = {name: item["max"] for name, item in data.items.items() if name not in VITALS}
        self.stations = tuple(dict.fromkeys(s for r in data.make.values() for s in r["nearby"]))
        found = list(_WITHOUT_RECIPE)
        for material, rule in data.collect.items():
            for item, count in rule["receive"].items():
                gives, tools = {item: count} if item in self.caps else {}, tuple(rule["require"])
                found.append(Step(f"collect_{item}", tools=tools, gives=gives, target=material))
        for thing, rule in data.place.items():
            builds = "" if thing in self.caps else thing
            found.append(Step(f"place_{thing}", dict(rule["uses"]), builds=builds))
        for tool, rule in data.make.items():
            needs, gives = tuple(rule["nearby"]), {tool: rule["gives"]}
            found.append(Step(f"make_{tool}", dict(rule["uses"]), needs=needs, gives=gives))
        by_name = {step.name: step for step in found}
        self.steps = {name: by_name[name] for name in data.achievements}
        self.source = {made: s for s in found for made in (*s.gives, s.builds) if made}

    def before(self, step: Step) -> list[Step]:
        """The steps that supply what `step` takes."""
        return [self.source[thing] for thing in (*step.tools, *step.uses, *step.needs)]

    def depth(self, step: Step) -> int:
        return 1 + max(map(self.depth, self.before(step)), default=0)

    def by_depth(self) -> list[Step]:
        """Each step comes after all that it depends on."""
        return sorted(self.steps.values(), key=self.depth)
