import numpy as np
import pytest

import llmguide
from llmguide import InputError
from llmguide.training.saved import restored
from tests.support import own_method
from tests.support.own_method import NAME, weights
from tests.training.test_checkpoints import short

DOOR_KEY = "MiniGrid-DoorKey-5x5-v0"


def trained(steps=1024, algo="ppo", env=short, **options):
    return llmguide.train(env, algo, steps, **{"planner": "search", **options})


@pytest.mark.parametrize("algo", ["ppo", "dqn", "q"])
def test_a_wrapper_sees_the_shaped_reward_and_by_itself_changes_nothing(algo):
    own_method.SEEN.clear()
    plain, wrapped = trained(512, algo), trained(512, algo, wrapper=own_method.Untouched)
    assert len(own_method.SEEN) == 512
    assert all(got == own["task_reward"] + own["shaping"] != 0 for got, own in own_method.SEEN)
    assert np.array_equal(weights(plain), weights(wrapped))
    assert (plain.settings["policy_invariant"], wrapped.settings["policy_invariant"]) == (
        True,
        False,
    )


@pytest.mark.parametrize("planner", ["search", None])
def test_the_learner_gets_the_wrappers_reward_and_the_logs_get_the_tasks(planner):
    run = trained(256, wrapper=f"{NAME}:Generous", planner=planner)
    assert run.model.rollout_buffer.rewards.min() > 99
    assert {*run.episodes.returns} == {0, 1} == {each["r"] for each in run.model.ep_info_buffer}
    run = trained(1024, "q", wrapper=f"{NAME}:Forgetful", planner=planner)
    assert (np.abs(weights(run)).max() < 1e-6, max(run.episodes.returns)) == (True, 1)


def test_a_wrapper_that_helps_is_left_out_of_the_evaluation():
    run = trained(256, wrapper=f"{NAME}:Teacher", settings={"learning_rate": 0})
    assert min(run.episodes.returns) == 1 > 0.6 > run.evaluate(50)["return"]


@pytest.mark.parametrize(
    "options",
    [{"wrapper": f"{NAME}:{n}"} for n in ("stacked", "normalised")]
    + [{"algo": f"{NAME}:Normalising"}],
)
def test_what_changes_the_observations_is_evaluated_saved_and_loaded(options, tmp_path):
    run = trained(3000, out=tmp_path, **options)
    again = restored(run.algorithm, run.spec, tmp_path)
    assert again.evaluate(30) == run.evaluate(30)
    assert again.evaluate(30)["return"] > 0.9
    learned = run.algorithm.learned(run)
    assert (again.algorithm.learned(again), bool(learned["normalisation"])) == (
        learned,
        "stacked" not in str(options),
    )


def test_a_callback_a_policy_and_a_model_class():
    own_method.Counting.made = 0
    own = {"callback": f"{NAME}:Counting", "policy": f"{NAME}:Narrow"}
    run = trained(512, f"{NAME}:Model", DOOR_KEY, settings={"twist": 2}, **own)
    assert (own_method.Counting.made, run.model.calls_counted, run.model.twist) == (1, 32, 2)
    assert (type(run.model), run.model.policy.action_net.in_features) == (own_method.Model, 7)
    assert run.settings["own_method"] == {**own, "algo": f"{NAME}:Model"}
    assert run.model.adapted["steps"] > 0, "it lost the recipe"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"wrapper": f"{NAME}:stackd"}, "Did you mean 'stacked'"),
        ({"wrapper": f"{NAME}:not_callable"}, "wrapper must name a function or a class"),
        ({"wrapper": f"{NAME}:detached"}, "around the env that it is given"),
        ({"wrapper": "stacked"}, "Expected module:attribute"),
        ({"wrapper": f"{NAME}:stacked", "compiled": True}, "Leave out compiled"),
        ({"callback": "builtins:dict"}, "must give an SB3 callback"),
        ({"policy": f"{NAME}:Counting"}, "policy must be a subclass"),
        ({"policy": "mpl"}, "Did you mean 'mlp'"),
        ({"algo": f"{NAME}:Narrow"}, "algo must name a subclass"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(InputError, match=message):
        trained(**options)
