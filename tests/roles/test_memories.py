import numpy as np
import pytest
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv

import llmguide
from llmguide import InputError
from llmguide.roles import HELM, SemanticHELM
from llmguide.roles.tasks import TMaze
from tests.roles.support import Farm, caption, letters, played


def at_the_junction(env):
    """The last observation, after each of the two signs."""
    found = {}
    for seed in range(8):
        sign = int(np.argmax(env.reset(seed=seed)[0][:4]))
        found[sign] = [env.step(2)[0] for _ in range(8)][-1]
    return found[0], found[1]


def test_beta_runs_from_the_mean_embedding_to_the_nearest_token(tiny_model):
    rows = np.eye(4, dtype=np.float32)
    soft, hard = HELM(tiny_model, beta=0), HELM(tiny_model, beta=1e6)
    table = soft.frozen.embeddings
    assert torch.allclose(soft.embed(rows), table.mean(0), atol=1e-6)
    cosines = torch.cosine_similarity(hard._projection(4)[:, None], table, -1)
    assert torch.allclose(hard.embed(rows), table[cosines.argmax(1)])


def test_the_cached_state_is_that_of_one_pass_over_the_episode(tiny_model):
    role = HELM(tiny_model)
    env = role.wrap(Farm())
    for _ in range(2):
        seen = [env.reset()[0], *(env.step(action)[0] for action in (1, 0, 0, 1))]
        state = role.frozen.last(role.embed(np.array(seen)[:-1, :4])[None])[0]
        assert np.allclose(seen[-1][4:], state, atol=1e-4)
        assert not seen[0][4:].any()


@pytest.mark.parametrize("window", [3, 64])
def test_a_vector_env_gives_what_single_envs_do_across_resets(tiny_model, window):
    role, rng = HELM(tiny_model, window=window), np.random.default_rng(0)
    together, apart = (
        role.wrap(DummyVecEnv([Farm] * 3)),
        DummyVecEnv([lambda: role.wrap(Farm())] * 3),
    )
    assert np.allclose(together.reset(), apart.reset())
    for actions in rng.integers(2, size=(30, 3)):
        (one, _, dones, infos), (other, _, _, theirs) = together.step(actions), apart.step(actions)
        assert np.allclose(one, other, atol=1e-4)
        for env in dones.nonzero()[0]:
            last = (each[env]["terminal_observation"] for each in (infos, theirs))
            assert np.allclose(*last, atol=1e-4)


@pytest.mark.parametrize("role", [HELM, SemanticHELM])
@pytest.mark.parametrize("pretrained", [True, False])
def test_the_sign_reaches_the_junction_through_a_real_model(role, pretrained):
    env = role(pretrained=pretrained).wrap(TMaze())
    left, right = at_the_junction(env)
    assert np.array_equal(left[:4], right[:4])
    assert np.abs(left - right).max() > 0.01
    assert env.observation_space.contains(left)


def test_the_t_maze_pays_a_half_to_every_policy_with_no_memory_that_turns():
    env = TMaze()
    for turn in (0, 1):
        paid = {env.reset(seed=s)[0]: played(env, [s % 3, *[2] * 7, turn], s)[0] for s in range(9)}
        assert [sum(paid[sign]) for sign in (turn, 1 - turn)] == [1, 0]


def test_a_semantic_memory_can_be_read(tiny_model):
    options = {"caption": caption, "words": ["gate", "well", "barn"], "count": 1}

    def exact(texts):
        return [[word in text for word in options["words"]] for text in texts]

    def memory(**more):
        env = SemanticHELM(tiny_model, embedder=exact, **options, **more).wrap(Farm())
        return played(env, [0, 1, 0, 1, 1])[1][-1]["memory"]

    assert memory() == "gate, well, gate, well, barn"
    assert memory(repeats=False) == "gate, well, barn"
    assert memory(window=2) == "well, barn"


def test_stock_ppo_trains_on_minigrids_memory_level(tiny_model):
    for role in (HELM(tiny_model), SemanticHELM(tiny_model, embedder=letters)):
        env = role.wrap(llmguide.make("MiniGrid-MemoryS7-v0", planner=None))
        assert PPO("MlpPolicy", env, n_steps=64, device="cpu").learn(64).num_timesteps == 64


def test_a_server_is_refused_with_what_is_needed():
    with pytest.raises(InputError, match=r"needs a model's weights.*hf:"):
        HELM("openai:any")
