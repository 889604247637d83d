"""minigrid's `step` and BabyAI's verifier, on a `World`. Differential tests hold them equal."""

from __future__ import annotations

from llmguide.abstractions.grid.world import (
    BABYAI_RULES,
    BOX,
    CLOSED,
    DONE,
    DOOR,
    DROP,
    FAILURE,
    FLOOR,
    FORWARD,
    GO_TO,
    GOAL,
    GOAL_RULES,
    GOING,
    KEY,
    LAVA,
    LEFT,
    LOCKED,
    NOTHING,
    OPEN,
    OPENED,
    PICK_UP,
    PICKUP,
    PUT_NEAR_RULES,
    RIGHT,
    SUCCESS,
    TOGGLE,
    VISIT_RULES,
    World,
)
from llmguide.abstractions.jit import kernel


@kernel
def offset(w: World, direction: int) -> int:
    """What a step east, south, west or north adds to a cell."""
    distance = w.stride if direction & 1 else 1
    return -distance if direction & 2 else distance


@kernel
def ahead(w: World, pose: int) -> int:
    return (pose >> 2) + offset(w, pose & 3)


@kernel
def has(mask: int, member: int) -> bool:
    return member >= 0 and (mask >> member) & 1 == 1


@kernel
def goal_reward(steps: int, max_steps: int) -> float:
    return 1 - 0.9 * (steps / max_steps)


@kernel
def step(w: World, action: int) -> int:
    """Take an action in place, and return GOING, SUCCESS or FAILURE. Time-outs are the caller's."""
    held, done = w.held, w.done
    outcome = _move(w, action)
    if w.rules == BABYAI_RULES:
        verdict = _verify(w, action)
    elif w.rules == GOAL_RULES:
        verdict = GOING
    elif w.rules == VISIT_RULES:
        verdict = _visit(w, action)
    elif w.rules == PUT_NEAR_RULES:
        verdict = _put_near(w, action, held)
    else:
        verdict = _red_then_blue(w)
    if verdict != GOING:
        outcome = verdict
    if outcome == SUCCESS:
        w.done = (1 << w.clauses) - 1
    if w.done != done:
        w.edits += 1
    return outcome


@kernel
def _move(w: World, action: int) -> int:
    w.steps += 1
    if action in (LEFT, RIGHT):
        w.pose = (w.pose & ~3) | ((w.pose + (1 if action == RIGHT else 3)) & 3)
        return GOING
    front = ahead(w, w.pose)
    code = w.cells[front]
    thing = code - 1
    kind = w.kind[thing] if code > 0 else -code >> 3
    if action == FORWARD:
        if code == 0 or kind in (FLOOR, GOAL, LAVA) or (kind == DOOR and w.state[thing] == OPENED):
            w.pose = 4 * front + (w.pose & 3)
        return SUCCESS if kind == GOAL else FAILURE if kind == LAVA else GOING
    if action == PICKUP and w.held == NOTHING and KEY <= kind <= BOX:
        w.held, w.at[thing], w.cells[front] = thing, NOTHING, 0
    elif action == DROP and w.held != NOTHING and code == 0:
        w.at[w.held], w.cells[front] = front, w.held + 1
        w.held = NOTHING
    elif action == TOGGLE and kind == DOOR and (w.state[thing] != LOCKED or fits(w, w.held, thing)):
        w.state[thing] = CLOSED if w.state[thing] == OPENED else OPENED
    elif action == TOGGLE and kind == BOX:
        content = w.content[thing]
        w.at[thing], w.cells[front], w.content[thing] = NOTHING, content + 1, NOTHING
        if content != NOTHING:
            w.at[content] = front
    else:
        return GOING
    w.edits += 1
    return GOING


@kernel
def fits(w: World, key: int, door: int) -> bool:
    return key != NOTHING and w.kind[key] == KEY and w.colour[key] == w.colour[door]


@kernel
def _verify(w: World, action: int) -> int:
    if action == DROP:
        for thing in range(w.objects):
            w.noted[thing] = w.at[thing]
    early = (1 << w.first) - 1
    if w.done & early == early:
        return _verify_group(w, action, w.first, w.clauses)
    verdict = _verify_group(w, action, 0, w.first)
    if w.first == w.clauses or verdict == FAILURE:
        return verdict
    if verdict == SUCCESS or w.strict_order:
        late = _verify_group(w, action, w.first, w.clauses)
        if late == SUCCESS:
            return SUCCESS if verdict == SUCCESS else FAILURE
    return GOING


@kernel
def _verify_group(w: World, action: int, start: int, stop: int) -> int:
    """One clause, or two joined by "and", which hides their failures."""
    verdict = SUCCESS
    for clause in range(start, stop):
        if not has(w.done, clause):
            own = _verify_clause(w, action, clause)
            if own == SUCCESS:
                w.done |= 1 << clause
            else:
                verdict = own if stop - start == 1 else GOING
    return verdict


@kernel
def _verify_clause(w: World, action: int, clause: int) -> int:
    verb, targets, strict = w.verb[clause], w.targets[clause], w.strict[clause]
    front = ahead(w, w.pose)
    if verb == GO_TO:
        for thing in range(w.objects):
            if w.noted[thing] == front and has(targets, thing):
                return SUCCESS
        return GOING
    if verb == OPEN:
        door = w.cells[front] - 1
        if action != TOGGLE or door < 0 or w.kind[door] != DOOR:
            return GOING
        if has(targets, door) and w.state[door] == OPENED:
            return SUCCESS
        return FAILURE if strict else GOING

    before = w.held_before[clause]
    w.held_before[clause] = w.held
    if action == PICKUP and w.held != NOTHING:
        if verb == PICK_UP and before == NOTHING and has(targets, w.held):
            return SUCCESS
        if strict and (verb == PICK_UP or not has(targets, w.held)):
            return FAILURE
    elif action == DROP and verb != PICK_UP and has(targets, before) and w.held == NOTHING:
        return SUCCESS if _beside(w, front, w.others[clause]) else GOING
    return GOING


@kernel
def _beside(w: World, cell: int, things: int) -> bool:
    """Whether one of `things` lies on a side of `cell`."""
    for direction in range(4):  # noqa: SIM110  (numba compiles no generator in `any`)
        if has(things, w.cells[cell + offset(w, direction)] - 1):
            return True
    return False


@kernel
def _visit(w: World, action: int) -> int:
    if action == DONE:
        return SUCCESS if _beside(w, w.pose >> 2, w.targets[0]) else FAILURE
    return FAILURE if action == TOGGLE else GOING


@kernel
def _put_near(w: World, action: int, held_before: int) -> int:
    if action == PICKUP and w.held != NOTHING and not has(w.targets[0], w.held):
        return FAILURE
    if action == DROP and held_before != NOTHING:
        gap = abs(ahead(w, w.pose) - w.spot)
        near = gap <= 1 or abs(gap - w.stride) <= 1
        still_there = has(w.others[0], w.cells[w.spot] - 1)
        return SUCCESS if near and still_there and w.held == NOTHING else FAILURE
    return GOING


@kernel
def _red_then_blue(w: World) -> int:
    red_open = blue_open = False
    for door in range(w.objects):
        if w.state[door] == OPENED:
            red_open |= has(w.targets[0], door)
            blue_open |= has(w.targets[1], door)
    w.done = 1 if red_open else 0
    return GOING if not blue_open else SUCCESS if red_open else FAILURE
