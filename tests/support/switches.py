"""A user's level with levers, plates and a goal of its own, drawn in rows of symbols."""

from minigrid.core.constants import OBJECT_TO_IDX
from minigrid.core.world_object import Ball, Box, Door, Floor, Goal, Key, Wall, WorldObj

from llmguide.abstractions import Switch, declare_rules
from tests.support.levels import Drawn

OWN_TYPES = {"switch": 21, "pressure_plate": 22, "rock": 23, "gem": 24, "spikes": 25}


class Thing(WorldObj):
    """It works whether or not its type is registered, until the type is needed for a view."""

    def __init__(self, kind, colour, overlap=False, pickup=False):
        super().__init__("ball", colour)
        self.type, self.overlap, self.pickup = kind, overlap, pickup

    def can_overlap(self):
        return self.overlap

    def can_pickup(self):
        return self.pickup

    def encode(self):
        return {**OBJECT_TO_IDX, **OWN_TYPES}[self.type], *Ball(self.color).encode()[1:]


class Lever(Ball):
    def can_pickup(self):
        return False


class Remote(Box):
    """A switch that can be carried."""

    def toggle(self, env, pos):
        return True


class Gate(Door):
    def toggle(self, env, pos):
        return False


SYMBOLS = {
    "S": lambda: Thing("switch", "yellow"),
    "L": lambda: Lever("purple"),
    "M": lambda: Remote("green"),
    "F": lambda: Floor("yellow"),
    "P": lambda: Thing("pressure_plate", "green", overlap=True),
    "D": lambda: Door("purple", is_locked=True),
    "G": lambda: Gate("red"),
    "W": lambda: Wall("blue"),
    "@": lambda: Thing("rock", "grey"),
    ",": lambda: Thing("rock", "green", overlap=True),
    "g": lambda: Thing("gem", "green", pickup=True),
    "!": lambda: Thing("spikes", "red", overlap=True),
    "p": lambda: Key("purple"),
    "+": lambda: Goal("red"),
}


class Works(Drawn):
    """`wiring` maps a switch's symbol to its gates', and `goal` has symbols for objects.

    The level checks that goal in its own way, and pays 1 with no call of `_reward`. A toggled
    switch shuts its gates again, unless it only `unlocks`. With `timer`, they shut by themselves.
    """

    def __init__(self, rows, wiring=None, goal=None, unlocks=False, by=None, timer=0):
        rows = [f"#{row}#" for row in rows.split()]
        self.map = ["#" * len(rows[0]), *rows, "#" * len(rows[0])]
        plain = str.maketrans(dict.fromkeys([*SYMBOLS, "1"], "."))
        super().__init__(*(row.translate(plain) for row in self.map), max_steps=200)
        self.wiring, self.goal = wiring or {}, goal
        self.unlocks, self.by, self.timer = unlocks, by, timer

    def cells(self, symbols):
        places = ((x, y, each) for y, row in enumerate(self.map) for x, each in enumerate(row))
        return [(x, y) for x, y, each in places if each in symbols]

    def _gen_grid(self, width, height):
        super()._gen_grid(width, height)
        for symbol, build in SYMBOLS.items():
            for cell in self.cells(symbol):
                self.put_obj(build(), *cell)
        self.first = {cell: self.grid.get(*cell) for cell in self.cells("".join(self.map))}
        self.left, self.opened_at = [*(self.goal or ())], None
        self.declare()

    def things(self, symbols):
        return [self.first[cell] or cell for cell in self.cells(symbols)]

    def declare(self):
        effect = "unlocks" if self.unlocks else "opens"
        declare_rules(
            self,
            goal=self.goal and [(verb, *map(self.things, named)) for verb, *named in self.goal],
            switches=[
                Switch(self.things(own), **{effect: self.things(gates)}, by=self.by)
                for own, gates in self.wiring.items()
            ],
            avoid=self.things("!"),
        )

    def set_gates(self, symbols, is_open):
        for cell in self.cells(symbols):
            gate = self.first[cell]
            if not isinstance(gate, Door):
                self.grid.set(*cell, None if is_open else gate)
            elif self.unlocks:
                gate.is_locked = False
            else:
                gate.is_open, gate.is_locked = is_open, not (is_open or isinstance(gate, Gate))

    def is_open(self, cell):
        found = self.grid.get(*cell)
        return found is not self.first[cell] or getattr(found, "is_open", False)

    def step(self, action):
        front, held = tuple(self.front_pos), self.carrying
        faced, shut = self.grid.get(*front), not self.is_open(front)
        for own, gates in self.wiring.items():
            stepped = own in "PF1" and self.by != "toggle"
            if action == (2 if stepped else 5) and (faced or front) in self.things(own):
                self.set_gates(gates, stepped or not self.is_open(self.cells(gates)[0]))
                self.opened_at = self.step_count
            if self.timer and self.opened_at == self.step_count - self.timer:
                self.set_gates(gates, False)
        obs, reward, terminated, truncated, info = super().step(action)
        terminated |= tuple(self.agent_pos) in self.cells("!")
        if not self.goal:
            return obs, reward, terminated, truncated, info
        if self.did(action, faced, shut, held, *self.left[0]):
            del self.left[0]
        kept = all(self.carrying in self.things(s[1]) for s in self.goal if s[0] == "hold")
        won = not self.left and kept
        return obs, float(won), terminated or not self.left, truncated, info

    def did(self, action, faced, shut, held, verb, symbols, place=None):
        things, front = self.things(symbols), tuple(self.front_pos)
        if verb == "go to" and symbols in "*+1P":
            return tuple(self.agent_pos) in self.cells(symbols)
        if verb == "go to":
            return self.grid.get(*front) in things
        if verb == "open" and symbols in "".join(self.wiring.values()):
            return self.is_open(self.cells(symbols)[0])
        if verb in ("open", "toggle"):
            return (
                action == 5
                and faced in things
                and (verb == "toggle" or shut == self.is_open(front) is True)
            )
        if verb == "put":
            around = (
                [
                    self.grid.get(front[0] + x, front[1] + y)
                    for x, y in ((0, 1), (1, 0), (0, -1), (-1, 0))
                ]
                if held and not self.carrying
                else []
            )
            return held in things and any(each in self.things(place) for each in around)
        return held is None and self.carrying in things
