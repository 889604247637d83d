"""Data and rewards are read as they were given, or refused."""

import json
import math

import gymnasium as gym
import numpy as np
import pytest

from llmguide import InputError
from llmguide.text import Learner, PreferenceGame, generate, read_data, write_data
from llmguide.text.episodes import Episode, Turn
from tests.text.support import Bits, Corridor

TURN = '"observation": "a", "action": "go"'
GOOD = f'{{"turns": [{{{TURN}}}]}}'
DATA = [Episode([Turn("a", "go", 1.0)])]


def test_an_episode_that_carries_the_headers_keys_is_read(tmp_path):
    heads = ['"version": 1', '"Format": "llmguide-text-data"', '"success": null, "last": null']
    lines = [f'{{{h}, "turns": [{{{TURN}, "reward": {n}}}]}}' for n, h in enumerate(heads)]
    (tmp_path / "data.jsonl").write_text("\n".join([*lines, '{"version": 1}']))
    assert read_data(tmp_path / "data.jsonl") == [Episode([Turn("a", "go", n)]) for n in range(3)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f'{{"turns": [{{{TURN}, "reward": null}}]}}', "reward is null"),
        (f'{{"turns": [{{{TURN}, "reward": true}}]}}', "reward must be a number"),
        (f'{{"turns": [{{{TURN}, "reward": -Infinity}}]}}', "reward must be a number"),
        (f'{{"turns": [{{{TURN}, "reward": {"9" * 9000}}}]}}', "reward must be a number"),
        (f'{{"turns": [{{{TURN}, "rewrd": null}}]}}', "Did you mean 'reward'"),
        (f'{{"turns": [{{{TURN}, "reward": 1, "Reward": 2}}]}}', "'reward' is there twice"),
        (f'{{"turns": [{{{TURN}}}], "turns": [{{{TURN}}}]}}', "'turns' is there twice"),
        (f'{{"turns": [{{{TURN}}}], "terminated": null}}', "terminated is null"),
        (f'{{"turns": [{{{TURN}}}, null]}}', "A turn must be a JSON object"),
        (f'{{"version": 2, "turns": [{{{TURN}}}]}}', "version is 2,"),
        (f'{{"version": 1, "turn": [{{{TURN}}}]}}', "Did you mean 'turns'"),
        (f'{{"version": 1, {TURN}}}', "Unknown key"),
        ('{"version": 1, "turns": null}', "turns must be a list"),
        ("{}", "turns must be a list"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_line_is_never_dropped_or_guessed(tmp_path, line, message):
    (tmp_path / "data.jsonl").write_text(f"{GOOD}\n{line}\n")
    with pytest.raises(InputError, match=f"line 2: .*{message}"):
        read_data(tmp_path / "data.jsonl")


@pytest.mark.parametrize("reward", [None, math.nan, "1", True, np.float32("inf")])
def test_a_programs_episodes_keep_to_the_same_rules(tmp_path, reward):
    data = [*DATA, Episode([Turn("a", "go", reward)])]
    for use in (lambda: write_data(tmp_path / "d", data), lambda: Learner(Corridor, data=data)):
        with pytest.raises(InputError, match="Episode 1 of the data: reward"):
            use()
    assert not list(tmp_path.iterdir())


def test_numpys_numbers_are_written_as_numbers(tmp_path):
    episode = Episode([Turn("a", "go", np.float32(0.5), ["go"])], "b", np.False_, np.True_)
    write_data(tmp_path / "data.jsonl", [episode])
    (found,) = read_data(tmp_path / "data.jsonl")
    assert found == Episode([Turn("a", "go", 0.5, ("go",))], "b", False, True)


def test_writing_replaces_only_what_it_wrote(tmp_path):
    path = tmp_path / "data.jsonl"
    for own in ("My notes.", GOOD, json.dumps({"format": "mine", "version": 1})):
        path.write_text(own)
        with pytest.raises(InputError, match="did not write it"):
            write_data(path, DATA)
        assert path.read_text() == own
    path.write_text("")
    write_data(path, DATA)
    write_data(path, DATA * 2)
    with pytest.raises(InputError, match="one or more"):
        write_data(path, [])
    assert read_data(path) == DATA * 2


@pytest.mark.parametrize("reward", [math.nan, math.inf, None, "1"])
def test_a_tasks_bad_reward_stops_whatever_plays_it(tiny_model, reward):
    def task():
        return gym.wrappers.TransformReward(Bits(), lambda _: reward)

    learner = Learner(task, "mtpo", model=tiny_model, data=DATA, pretrain=0)
    uses = [lambda: generate(task), lambda: PreferenceGame(task), lambda: learner.learn(1)]
    for use in (*uses, learner.evaluate):
        with pytest.raises(InputError, match=f"gave the reward {reward!r}"):
            use()


@pytest.mark.parametrize(
    ("mode", "observation", "message"),
    [
        ("frozen", "a\n" * 201, "over 200 lines"),
        ("frozen", "ab " * 300, "over 256 tokens"),
        ("tokens", ("abc " * 20 + "\n") * 100, "Its start is left out"),
    ],
    ids=["lines", "line", "context"],
)
def test_a_text_that_is_cut_is_reported(tiny_model, mode, observation, message):
    data = [Episode([Turn(observation, "go")])]
    with pytest.warns(UserWarning, match=message):
        Learner(Corridor, mode=mode, model=tiny_model, data=data)
