"""All that the envs of one run know together, and the agenda that follows from it."""

from __future__ import annotations

import copy
from collections.abc import Iterable

import numpy as np

from llmguide.abstractions.described.agenda import Agenda, agenda_of, in_order
from llmguide.abstractions.described.evidence import Evidence
from llmguide.abstractions.described.exploring import Explorer
from llmguide.abstractions.described.induction import induced_rule, landmarks
from llmguide.abstractions.described.names import GOAL, Layout
from llmguide.abstractions.described.points import Points
from llmguide.abstractions.described.recorder import Stretch
from llmguide.abstractions.described.rules import Approach, Beliefs, Need, Rule
from llmguide.abstractions.described.walls import Walls
from llmguide.abstractions.described.ways import Leg

SOONEST, USUAL, GROWTH, LATEST = 200, 1000, 0.08, 25_000
"""The steps between revisions: after news, and else at first, as a share of all, and at most."""
STALLED_EPISODES = 64
"""After so many with no success, what is known of the goal is in doubt, and it explores again."""
OVERRULING = 4
"""The events after which experience replaces a rule that was given."""
NEW_EVIDENCE = 1.15
"""A rule is found again once its events have grown by this factor."""
LANDMARK_WEIGHT, LASTING, COSTLY_STEPS = 0.3, 20, 20


class Knowledge:
    """It is revised between episodes, soon after news, and ever more seldom without any.

    Attributes:
        beliefs: What it started from.
        revision: It rises whenever `agenda` changes.
    """

    def __init__(self, layout: Layout, beliefs: Beliefs, seed: int, start: np.ndarray) -> None:
        self.layout, self.beliefs, rng = layout, beliefs, np.random.default_rng(seed)
        self.evidence, self.points = Evidence(layout, rng), Points(layout)
        self.evidence.add_start(start)
        self.points.add_start(start)
        self._explorer = Explorer(self.evidence, self.points)
        self._induced: dict[int, tuple[int, Rule]] = {}
        self.revision = self._revised_at = self._news = 0
        self.agenda = self._agenda(start)

    def learn(self, stretches: Iterable[Stretch], start: np.ndarray) -> None:
        """Between two episodes. `start` is the first row of the next."""
        evidence = self.evidence
        for stretch in stretches:
            evidence.add(stretch)
            self.points.add(stretch.rows, evidence.episodes)
            if stretch.ending and self.exploring:
                self._explorer.note_ending(self.agenda.share_done(stretch.rows[-1], stretch.start))
        # It changes at the first, second, fourth and eighth event of any feature.
        news = int(np.frexp(np.minimum(evidence.seen, 8))[1].sum())
        wait = SOONEST if news != self._news else min(max(USUAL, GROWTH * evidence.steps), LATEST)
        if evidence.steps - self._revised_at >= (min(wait, 4 * USUAL) if self.exploring else wait):
            self._revised_at, self._news = evidence.steps, news
            if (agenda := self._agenda(start)).digest != self.agenda.digest:
                self.agenda, self.revision = agenda, self.revision + 1

    def copy(self) -> Knowledge:
        """To look at. Finding a rule leaves traces, and looking must not change a run."""
        twin = copy.copy(self)
        twin._induced, twin.points = dict(self._induced), self.points.copy()
        return twin

    @property
    def exploring(self) -> bool:
        known = self.evidence.seen[GOAL] or GOAL in self.beliefs.rules
        return not known or self.evidence.dry >= STALLED_EPISODES

    @property
    def left_to_chance(self) -> float:
        """While episodes fall far short of the agenda, random actions only get in their way."""
        return self._explorer.mastery**2 if len(self.agenda.novelty) else 0.0

    def rule(self, feature: int) -> Rule:
        """As experience has it, or as it was given until experience knows better."""
        seen, given = self.evidence.seen[feature], self.beliefs.rules.get(feature)
        if given is not None and seen < OVERRULING:
            return given
        if not seen:
            return Rule(gives=1.0 if self.evidence.whole[feature % self.layout.size] else None)
        count, last = self._induced.get(feature, (0, Rule()))
        if seen > count * NEW_EVIDENCE:
            chances = self.beliefs.guesses.get(feature % self.layout.size, {})
            # A need stays likely once it is found, since a policy that meets it hides its worth.
            held = (*(given or Rule()).needs, *last.needs * bool(count >= OVERRULING))
            chances = chances | {need.feature % self.layout.size: 1.0 for need in held}
            self._induced[feature] = (
                seen,
                induced_rule(self.evidence, self.points, feature, chances),
            )
        return self._induced[feature][1]

    @property
    def walls(self) -> Walls | None:
        return self.points.walls.walls() or self.beliefs.walls

    @property
    def worth(self) -> float:
        """Roughly, since a learner rescales a potential that is far from what the goal pays."""
        (paid, lasts), step = self.evidence.goal_worth, self.evidence.step_reward
        if not self.evidence.seen[GOAL] and self.beliefs.worth:
            return self.beliefs.worth
        return max(paid, 0) * (LASTING if lasts else 1) - step * COSTLY_STEPS or 1.0

    def _agenda(self, start: np.ndarray) -> Agenda:
        evidence, explorer = self.evidence, self._explorer
        explorer.take_stock()
        # What was given may be what holds the agent up, so every other spell goes without it.
        doubts = evidence.dry // STALLED_EPISODES % 2

        def rule_of(feature: int) -> Rule:
            return Rule() if doubts and not evidence.seen[feature] else self.rule(feature)

        goal, novelty = rule_of(GOAL), np.zeros(0)
        needs, approach = list(goal.needs), goal.approach
        if evidence.seen[GOAL]:
            weight = min(LANDMARK_WEIGHT * (1 + evidence.seen[GOAL] // 2), 1.0)
            needs += [
                Need(each, float(evidence.least[each] + 1), 0, "earlier", weight)
                for each in landmarks(evidence, GOAL)
                if each != GOAL
            ]
        relevance = explorer.relevance(self.beliefs.guesses)
        if self.exploring:
            needs += explorer.aims(relevance, rule_of, start)
            novelty = explorer.novelty(relevance)
        guessing = approach is None and (self.exploring or evidence.seen[GOAL] < OVERRULING)
        explorer.rest(aims=not self.exploring, pair=not guessing)
        if guessing:
            approach = explorer.pair(
                relevance,
                {Approach(*r.approach[:2]) for _, r in self._induced.values() if r.approach},
            )
        rules, walls = in_order(Rule(tuple(needs), 1.0, approach), rule_of), self.walls

        def legs_of(approach: Approach) -> tuple[Leg, Leg | None]:
            hub, axes = self.points.hub, self.points.axes
            led = hub not in approach[:2] and axes[hub] == axes[approach.mover]
            lead = self._leg(Approach(hub, approach.mover), walls) if led else None
            return self._leg(approach, walls), lead

        return agenda_of(self.layout, rules, evidence.ranges, legs_of, novelty, self.worth, start)

    def _leg(self, approach: Approach, walls: Walls | None) -> Leg:
        mover, target, offset = approach
        offset = offset or (0.0,) * int(self.points.axes[mover] or 2)
        leg = Leg(
            self.layout.coordinates(mover),
            None if target is None else self.layout.coordinates(target),
            offset,
            self.points.span(self.evidence.sample, approach),
            0.0 if target is None else self.points.behind(mover, target),
            self.points.on_cells,
        )
        if walls is not None and walls.point == mover and len(offset) == 2:
            return leg.round_walls(walls, self.evidence.sample)
        return leg
