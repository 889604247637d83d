from collections import Counter

import numpy as np
import pytest

import llmguide
from llmguide import InputError
from tests.support.levels import DOORKEY
from tests.training.fast.support import Hooks


@pytest.mark.parametrize("name", ["MiniGrid-Empty-5x5-v0", "FrozenLake-v1"])
def test_the_count_bonus_reaches_the_learner_and_not_the_curve(name):
    visits, paid, expected = Counter(), [], []

    def watch(callback):
        seen = callback.locals
        for obs, reward, info in zip(seen["new_obs"], seen["rewards"], seen["infos"], strict=True):
            visits[key := np.asarray(info.get("terminal_observation", obs), "f4").tobytes()] += 1
            expected.append(info["llmguide"]["task_reward"] + 0.5 / visits[key] ** 0.5)
            paid.append(reward)
        return True

    run = llmguide.train(
        name, steps=2048, planner=None, count_bonus=0.5, callback=Hooks(step=watch)
    )
    assert paid == pytest.approx(expected)
    assert run.model.rollout_buffer.rewards.min() > 0
    assert min(run.episodes.returns) == 0
    assert not run.settings["policy_invariant"]


@pytest.mark.parametrize("name", [DOORKEY, "BabyAI-UnlockPickup-v0", "BabyAI-PutNextLocal-v0"])
def test_the_advice_solves_levels_and_changes_nothing(name):
    asked, unasked = (llmguide.make_vec(name, 8, planner="search", seed=0) for _ in range(2))
    asked.reset(), unasked.reset()
    returns = []
    for _ in range(130):
        actions = asked.advice().argmax(1)
        _, rewards, dones, infos = asked.step(actions)
        assert np.array_equal(rewards, unasked.step(actions)[1])
        returns += [infos[env]["episode"]["r"] for env in np.flatnonzero(dones)]
    assert len(returns) > 30
    assert np.mean(np.array(returns) > 0) > 0.95


@pytest.mark.parametrize(("algo", "policy"), [("ppo", "mlp"), ("a2c", "mlp"), ("a2c", "cnn")])
def test_imitation_teaches_the_plans_actions_with_no_shaping(algo, policy):
    def agreement(weight):
        options = {"planner": "search", "shaping": "none", "policy": policy}
        run = llmguide.train(DOORKEY, algo, 6000, imitation=weight, **options)
        assert run.model.path != "stock"
        venv = llmguide.make_vec(DOORKEY, 200, planner="search", seed=1)
        actions = run.model.predict(venv.reset())[0]
        return venv.advice()[np.arange(200), actions].mean()

    assert agreement(100) > agreement(0) + 0.15


@pytest.mark.parametrize("options", [{"planner": None}, {"planner": "search", "compiled": False}])
def test_imitation_says_what_it_needs(options):
    with pytest.raises(InputError, match="imitation needs"):
        llmguide.train(DOORKEY, imitation=1, **options)
