"""Rules out the skills that have led nowhere, so that no model can insist on one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence

from llmguide.roles.episodes import Try

UNCHANGED, LOOP = "it changed nothing", "it led in a circle"
_LIKELY, _HOPELESS = 0.5, 0.1


def ruled_out(
    tries: Sequence[Try],
    states: Sequence[Hashable],
    chances: Mapping[str, float],
    *,
    known: bool,
    retries: int,
) -> dict[str, str]:
    """The skills not to choose now, each with the reason. One at least is always left.

    A try counts against its skill, in the state where it was made: to be there again is to
    have got nowhere by it. The skills with the fewest such tries are left. Those since the last
    change weigh most.

    Args:
        tries: The episode so far.
        states: The state before each try, and then the present one.
        chances: For each skill that is possible now, the chance that it works.
        known: Whether those are real estimates. The failure of a likely skill is then bad luck,
            and is forgotten once something has changed.
        retries: How many failures in a row are let pass, for a skill that is not unlikely to work.
    """
    now, reasons = states[-1], {}
    lately, ever, failures = Counter[str](), Counter[str](), Counter[str]()
    for attempt, before, after in zip(tries, states, states[1:], strict=False):
        skill = attempt.skill
        if after != before:
            lately.clear()
            failures.clear()
        unlucky = not attempt.worked and chances.get(skill, 0) > _LIKELY
        failures[skill] += unlucky
        if before == now and not (unlucky and failures[skill] <= retries):
            reasons[skill] = UNCHANGED if after == before else LOOP
            lately[skill] += after == before
            ever[skill] += not (known and unlucky)
    # Going back once more is no worse than trying what can hardly work.
    low = _HOPELESS * max(chances.values())
    fewest = min((lately[skill], ever[skill] + (chance < low)) for skill, chance in chances.items())
    return {skill: reasons[skill] for skill in chances if (lately[skill], ever[skill]) > fewest}
