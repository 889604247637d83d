"""Small text tasks, as a user would write them. None of them has settings of its own."""

from __future__ import annotations

from typing import ClassVar

import gymnasium as gym

Reply = tuple[str, float, bool, bool]
"""The task's next line, the reward, whether the episode is over, and whether it succeeded."""


class SmallTask(gym.Env[str, str]):
    """An observation is the whole conversation. The data is 200 episodes of random play."""

    observation_space = action_space = gym.spaces.Text(2000, min_length=0)
    sets_is_success, data_episodes = True, 200
    limit: int

    def opening(self) -> str:
        raise NotImplementedError

    def answer(self, action: str) -> Reply:
        raise NotImplementedError

    def actions(self) -> list[str]:
        raise NotImplementedError

    def pick(self, options: list[str]) -> str:
        return options[self.np_random.integers(len(options))]

    def reset(self, *, seed: int | None = None, options: object = None) -> tuple[str, dict]:
        super().reset(seed=seed)
        self.turns = 0
        self.text = self.opening()
        return self.text, {"actions": self.actions()}

    def step(self, action: str) -> tuple[str, float, bool, bool, dict]:
        self.turns += 1
        line, reward, over, success = self.answer(action)
        self.text += f"\n> {action}\n{line}"
        info = {"actions": self.actions(), "is_success": success}
        return self.text, reward, over or self.turns == self.limit, False, info


class Helpdesk(SmallTask):
    """Ask what is wrong, then pick one of three remedies. A guess works one time in three."""

    limit, ASK = 2, "What is wrong?"
    REMEDIES: ClassVar[dict[str, str]] = {
        "The screen is black.": "Charge the battery.",
        "Pages will not load.": "Restart the router.",
        "I cannot log in.": "Reset your password.",
    }

    def opening(self) -> str:
        self.fault = self.pick(list(self.REMEDIES))
        return "Hello, I need help."

    def actions(self) -> list[str]:
        return [self.ASK, *self.REMEDIES.values()]

    def answer(self, action: str) -> Reply:
        if action == self.ASK:
            return self.fault, 0.0, False, False
        works = action == self.REMEDIES[self.fault]
        return "Thank you." if works else "That did not help.", float(works), True, works


class Cafe(SmallTask):
    """Ask for the drink and for its size, then serve it. Rewards are in cents, and asking costs."""

    limit = 3

    def opening(self) -> str:
        self.drink, self.size = self.pick(["tea", "coffee"]), self.pick(["small", "large"])
        return "A customer walks in."

    def actions(self) -> list[str]:
        if self.turns < 2:
            return ["Which drink?", "Which size?", "Nice weather."]
        return [f"Here is a {s} {d}." for s in ("small", "large") for d in ("tea", "coffee")]

    def answer(self, action: str) -> Reply:
        if self.turns < 3:
            said = {"Which drink?": f"I like {self.drink}.", "Which size?": f"Make it {self.size}."}
            return said.get(action, "Yes."), -10.0 * (action in said), False, False
        right = action == f"Here is a {self.size} {self.drink}."
        return "Lovely." if right else "That is not mine.", 350.0 * right, True, right


class Shed(SmallTask):
    """Fetch the key from where a note says, unlock the shed and go in. Each turn costs 0.01."""

    limit = 6

    def opening(self) -> str:
        self.place, self.stage = self.pick(["mat", "pot"]), 0
        return f"A note says that the key is under the {self.place}."

    def actions(self) -> list[str]:
        return ["lift the mat", "lift the pot", "unlock the door", "go in"]

    def answer(self, action: str) -> Reply:
        steps = [f"lift the {self.place}", "unlock the door", "go in"]
        if action != steps[self.stage]:
            return "Nothing happens.", -0.01, False, False
        self.stage += 1
        line = ("You have the key.", "The door is open.", "You are inside.")[self.stage - 1]
        return line, -0.01, self.stage == 3, self.stage == 3


class Pharmacy(SmallTask):
    """Ask about allergies, then hand over the medicine that is safe. The other costs 5."""

    limit, ASK = 2, "Do you have any allergies?"

    def opening(self) -> str:
        self.allergy = self.pick(["aspirin", "ibuprofen"])
        return self.pick(["I have a headache.", "My back hurts."])

    def actions(self) -> list[str]:
        return [self.ASK, "Take aspirin.", "Take ibuprofen."]

    def answer(self, action: str) -> Reply:
        if action == self.ASK:
            return f"I am allergic to {self.allergy}.", 0.0, False, False
        safe = self.allergy not in action
        return "That is better." if safe else "I have a rash.", 1.0 if safe else -5.0, True, safe


class Lift(SmallTask):
    """Take a guest to one of three floors, and open the doors. It shows only the present."""

    limit = 6

    def opening(self) -> str:
        self.floor, self.wanted = self.np_random.integers(3, size=2).tolist()
        return f"The guest wants floor {self.wanted}.\nThe lift is at floor {self.floor}."

    def actions(self) -> list[str]:
        return ["up", "down", "open the doors"]

    def step(self, action: str) -> tuple[str, float, bool, bool, dict]:
        self.turns += 1
        self.floor = min(max(self.floor + (action == "up") - (action == "down"), 0), 2)
        over = action == "open the doors"
        success = over and self.floor == self.wanted
        text = f"The guest wants floor {self.wanted}.\nThe lift is at floor {self.floor}."
        info = {"actions": self.actions(), "is_success": success}
        return text, 0.05 * success, over, not over and self.turns == self.limit, info
