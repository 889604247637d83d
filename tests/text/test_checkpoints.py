"""A checkpoint is taken up whole, and only by the learner that wrote it."""

import functools
import random
import types

import gymnasium as gym
import numpy as np
import pytest
import torch

from llmguide import InputError
from llmguide.text import History, Learner
from llmguide.text.episodes import Episode, Turn
from llmguide.text.fingerprints import difference, fingerprint, steady
from tests.support.fakes import Liking
from tests.text.support import Bits, Corridor

DATA = [Episode([Turn("a", "go", -1, ("go", "wait")), Turn("b", "wait", -1, ("go", "wait"))])]


@pytest.fixture
def build(tiny_model):
    def learner(env=Corridor, algo="bc", **options):
        small = {"data": DATA, "pretrain": 1, "rollouts": 2, "comparisons": 2, "batch_size": 4}
        return Learner(env, algo, model=tiny_model, **small | options)

    return learner


def script(source, **names):
    """The `judge` that a user's script defines."""
    scope = {"__name__": "__main__", "np": np, "functools": functools, **names}
    exec(source, scope)
    return scope["judge"]


JUDGES = {
    "its body": "def judge(a, b): return len(a) * X",
    "a lambda": "judge = lambda a, b: X",
    "a global": "K = X\ndef judge(a, b): return K",
    "a default": "def judge(a, b, k=X): return k",
    "a closure": "judge = (lambda k: lambda a, b: k)(X)",
    "a helper": "def helper(): return X\ndef judge(a, b): return helper()",
    "a table": "K = {'two words': [X], (1, 2): {'p', 'q'}}\ndef judge(a, b): return K",
    "a comprehension": "K = X\ndef judge(a, b): return [K for _ in a]",
    "an array": "K = np.array([1, X])\ndef judge(a, b): return K",
    "a partial": "judge = functools.partial(lambda k, a, b: k, X)",
    "a decorator": "@functools.cache\ndef judge(a, b): return X",
    "an object": "class J:\n def __call__(s, a, b): return s.k\njudge = J()\njudge.k = X",
    "a slot": "class J:\n __slots__ = 'k'\n def f(s, a, b): pass\nj = J()\nj.k = X\njudge = j.f",
    "a base class": "class B:\n k = X\nclass J(B):\n def f(s, a, b): return s.k\njudge = J().f",
    "a module": "config.k = X\ndef judge(a, b): return config.k",
    "a network": "net.bias.data[:] = X\ndef judge(a, b): return net(a)",
    "a cycle": "K = [X]\nK += [K] * 9\ndef judge(a, b): return judge(K, K)",
}


@pytest.mark.parametrize("change", JUDGES)
def test_a_judge_is_known_by_its_code_and_by_what_that_reads(change):
    def made(value):
        net = torch.nn.LayerNorm(1)
        source = JUDGES[change].replace("X", value)
        return fingerprint("judge", script(source, net=net, config=types.ModuleType("config")))

    assert made("0.25") == made("0.25")
    assert difference(made("0.25"), made("0.75"))


def test_comments_and_docstrings_are_no_change():
    plain = script("def judge(a, b):\n return 0.5")
    wordy = script("\n\ndef judge(a, b):\n 'Even.'\n # Always.\n return 0.5")
    assert fingerprint("judge", plain) == fingerprint("judge", wordy)


def test_the_order_of_a_set_is_no_change():
    """That order differs from one process to the next, for a set of texts."""
    one, other = (script("def judge(a, b): return K", K=set(each)) for each in ([0, 8], [8, 0]))
    assert list(one("", "")) != list(other("", ""))
    assert fingerprint("judge", one) == fingerprint("judge", other)


def test_a_rename_inside_llmguide_is_no_change(monkeypatch):
    env = gym.make("llmguide/TextNav-v0")
    before = fingerprint("env", env)
    route = env.unwrapped.abstraction
    monkeypatch.setattr(route.state, "__qualname__", "renamed")
    assert fingerprint("env", env) == before


class Fined(Corridor):
    def __init__(self, fine=1):
        self.fine, self.luck = fine, random.random()


def test_envs_differ_by_class_argument_and_wrapper_and_not_by_chance():
    builders = [
        Corridor,
        Fined,
        lambda: Fined(2),
        lambda: History(Fined(), 2),
        lambda: History(Fined(), 3),
        lambda: gym.wrappers.TimeLimit(Fined(), 5),
        lambda: gym.wrappers.TimeLimit(Fined(), 6),
        lambda: gym.wrappers.TransformReward(Fined(), lambda r: r + 1),
        lambda: gym.wrappers.TransformReward(Fined(), lambda r: r + 2),
        lambda: gym.make("llmguide/Maze-v0"),
        lambda: gym.make("llmguide/MazePartial-v0"),
        lambda: gym.make("llmguide/TextNav-v0"),
        lambda: gym.make("llmguide/TextNavPartial-v0"),
        lambda: gym.make("llmguide/GuessMyCity-v0"),
        lambda: gym.make("llmguide/GuessMyCity-v0", partner=Liking("Yes.")),
    ]
    then = [steady(fingerprint("env", make()), fingerprint("env", make())) for make in builders]
    now = [fingerprint("env", make()) for make in builders]
    same = [[difference(one, other) is None for other in now] for one in then]
    assert np.array_equal(same, np.eye(len(builders)))


def test_another_env_is_refused_unless_the_user_vouches_for_it(build, tmp_path):
    build(Fined).learn(2, checkpoint=tmp_path)
    kept = (tmp_path / "checkpoint.pt").read_bytes()
    other = build(lambda: Fined(2))
    for steps in (0, 1):  # Before it has learned, it would load. After that, it would overwrite.
        with pytest.raises(InputError, match=r"another env .*env > fine.*same_code=True"):
            other.learn(4, checkpoint=tmp_path)
        other.learn(steps)
    assert (tmp_path / "checkpoint.pt").read_bytes() == kept
    other.load(tmp_path, same_code=True)
    other.learn(4, checkpoint=tmp_path)
    again = build(lambda: Fined(2))
    again.load(tmp_path)
    assert again.steps == 4


@pytest.mark.parametrize("algo", ["mtpo", "rlhf"])
def test_a_judge_that_keeps_a_log_resumes_and_another_is_refused(build, tmp_path, algo):
    log, counts = [], {"calls": 0, "verdict": 1.0}

    def judge(first, second):
        log.append(first)
        counts["calls"] += 1
        return counts["verdict"]

    for steps in (2, 2, 4):
        build(Bits, algo, judge=judge).learn(steps, checkpoint=tmp_path)
        judge("b00", "b11")
    assert len(log) == 3 + 2
    counts["verdict"] = 0.0
    for other in (judge, None, Liking("A")):
        with pytest.raises(InputError, match="another judge"):
            build(Bits, algo, judge=other).learn(6, checkpoint=tmp_path)


def test_a_judge_that_only_scores_may_change(build, tmp_path):
    build().learn(2, checkpoint=tmp_path)
    learner = build(judge=lambda first, second: 1.0)
    learner.load(tmp_path)
    assert learner.steps == 2


def test_another_planner_is_refused(build, tmp_path):
    build("llmguide/Maze-v0", "ppo", planner="search").learn(0, checkpoint=tmp_path)
    with pytest.raises(InputError, match="another planner"):
        build("llmguide/Maze-v0", "ppo", planner="uniform").load(tmp_path)


@pytest.mark.parametrize(
    "data",
    [
        [Episode([turn]) for turn in DATA[0].turns],
        [Episode(DATA[0].turns, "c", terminated=False)],
        [Episode([turn._replace(actions=("go", "wait", "run")) for turn in DATA[0].turns])],
        [Episode([turn._replace(reward=0) for turn in DATA[0].turns])],
    ],
)
def test_other_data_is_refused(build, tmp_path, data):
    build().learn(0, checkpoint=tmp_path)
    with pytest.raises(InputError, match="data"):
        build(data=data).load(tmp_path)


BIAS = "network.trunk.0.bias"
DAMAGE = [
    (lambda r: r["weights"].pop(BIAS), "bias is missing"),
    (lambda r: r["weights"].pop("network.pooler.mean"), "mean is missing"),
    (lambda r: r["weights"].update(spare=torch.zeros(1)), "spare has no place"),
    (lambda r: r["weights"].update({BIAS: torch.zeros(3)}), r"shape \(3,\), not \(256,\)"),
    (lambda r: r["weights"].update({BIAS: torch.zeros(256).long()}), "type torch.int64"),
    (lambda r: r["weights"][BIAS].fill_(torch.nan), "NaN"),
    (lambda r: r["optimiser"]["state"].clear(), "optimiser.*missing"),
    (lambda r: r["optimiser"]["state"][0].pop("exp_avg"), "exp_avg is missing"),
    (lambda r: r["optimiser"]["state"][0].update(exp_avg=torch.zeros(1)), "shape"),
    (lambda r: r["optimiser"].pop("param_groups"), "optimiser"),
    (lambda r: (r.update(version=1), r["optimiser"]["state"].clear()), "optimiser"),
    (lambda r: (r["optimised"].clear(), r["optimiser"]["state"].clear()), "optimiser"),
    (lambda r: r["rng"].pop("state"), "random draws"),
    (lambda r: r["identity"].clear(), "does not record"),
    (lambda r: r.update(steps=None), "steps"),
    (lambda r: r.update(version=4), "Upgrade"),
    *((lambda r, k=k: r.pop(k), k) for k in ("weights", "optimiser", "identity", "parts", "rng")),
]


def test_a_checkpoint_that_is_not_whole_is_refused_and_changes_nothing(build, tmp_path):
    build().learn(2, checkpoint=tmp_path / "good")
    learner = build()
    before = {name: each.clone() for name, each in learner._method.state_dict().items()}
    for damage, message in DAMAGE:
        damage(record := torch.load(tmp_path / "good/checkpoint.pt"))
        torch.save(record, tmp_path / "checkpoint.pt")
        with pytest.raises(InputError, match=message):
            learner.load(tmp_path)
    whole = (tmp_path / "good/checkpoint.pt").read_bytes()
    place = whole.index(record["weights"][BIAS].numpy().tobytes())
    flipped = whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]
    for content in (b"", whole[:-100], flipped):
        (tmp_path / "checkpoint.pt").write_bytes(content)
        with pytest.raises(InputError, match="is damaged"):
            learner.load(tmp_path)
    torch.testing.assert_close(learner._method.state_dict(), before, rtol=0, atol=0)
    assert (learner.steps, learner._method.optimiser.state) == (0, {})


def test_saving_replaces_only_a_checkpoint_and_whole_or_not_at_all(build, tmp_path, monkeypatch):
    learner, file = build(), tmp_path / "checkpoint.pt"
    learner.learn(1)
    torch.save({"my own": torch.ones(1)}, file)
    for save in (learner.save, lambda folder: learner.learn(2, checkpoint=folder)):
        with pytest.raises(InputError, match="no checkpoint"):
            save(tmp_path)
    assert (list(torch.load(file)), learner.steps) == (["my own"], 1)

    def fill_the_disk(record, opened):
        opened.write(b"PK")
        raise OSError("No space left")

    file.unlink()
    learner.save(tmp_path)
    monkeypatch.setattr(torch, "save", fill_the_disk)
    with pytest.raises(InputError, match="No space"):
        learner.learn(2, checkpoint=tmp_path)
    assert (torch.load(file)["steps"], list(tmp_path.iterdir())) == (1, [file])
