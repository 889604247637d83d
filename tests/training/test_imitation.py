"""The plan as a teacher."""

import pytest
import torch

import llmguide
from llmguide.training.imitation import Imitation
from tests.training.fast.support import ALGOS, PATHS, Hooks, assert_same_state, build

DOORKEY = "MiniGrid-DoorKey-5x5-v0"


@ALGOS
@PATHS
def test_each_engine_has_the_loss_that_the_stock_update_gets(algo, policy):
    def trained(weight, handed_over=False):
        venv = llmguide.make_vec(DOORKEY, 4, planner="search", seed=0, held_out=0)
        whole = {"batch_size": 48} if algo is llmguide.PPO else {}
        model = build(algo, venv, policy_kwargs=policy, adapt=False, **whole)
        reader = Hooks(end=lambda _: handed_over and model.rollout_buffer.observations)
        return model.learn(48, [Imitation(weight, 100, venv), reader])

    assert_same_state(taught := trained(2), trained(2, handed_over=True), 1e-3)
    assert not torch.allclose(taught.policy.action_net.bias, trained(0).policy.action_net.bias)


@pytest.mark.parametrize(("options", "end"), [({}, 2048), ({"rise_steps": 1024}, 1024)])
def test_it_fades_in_a_straight_line_and_leaves_the_tasks_own_objective(options, end):
    found = []
    watch = Hooks(
        end=lambda own: found.append((own.model._imitation, own.model.rollout_buffer.advice.any()))
    )
    llmguide.train(DOORKEY, "ppo", 2560, planner="search", imitation=3, callback=watch, **options)
    weights = [3 * max(1 - step / end, 0) for step in range(0, 2560, 256)]
    assert found == [(pytest.approx(weight), weight > 0) for weight in weights]
