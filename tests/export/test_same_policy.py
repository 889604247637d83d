"""With no llmguide to import, an export does on the stock env what the model does in ours."""

import ast
import pickle
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
import torch
from stable_baselines3.common.vec_env import VecNormalize

import llmguide
from llmguide.abstractions import FromDescription
from llmguide.envs.sources import create
from llmguide.training.acting import VectorMasks, takes_masks
from llmguide.training.tabular import TabularQ
from tests.export import stock

DOORKEY, SMALL_LSTM = "MiniGrid-DoorKey-5x5-v0", {"policy_kwargs": {"lstm_hidden_size": 8}}
COMPASS = "llmguide.training.crafter.compass:CompassPolicy"
WOOD = FromDescription("Get three wood.", ["wood", "rest"])
CASES = {
    # The algorithm, the env that it trains in, its options, and the stock env if that is another.
    "ppo on a grid": ("ppo", "BabyAI-GoToLocal-v0", {"planner": "search"}),
    "a2c with a CNN on the whole grid": ("a2c", DOORKEY, {"view": "full", "policy": "cnn"}),
    "dqn with frames": ("dqn", DOORKEY, {"frames": 3}),
    "the grid's memory": ("recurrent_ppo", "BabyAI-PutNextLocalS5N3-v0", {}),
    "an LSTM on every kind of space": ("recurrent_ppo", stock.flags, {"settings": SMALL_LSTM}),
    "a user's things and parts": ("q", stock.garden, {"frames": 2}),
    "masks in info": ("maskable_ppo", stock.reversed_taxi, {}),
    "masks from a method": ("maskable_ppo", stock.Switches, {}),
    "q on a table": ("q", "FrozenLake-v1", {"planner": "search"}),
    "q from a sentence": ("q", stock.Counter, {"planner": "search", "abstraction": WOOD}),
    "q on a grid": ("q", "MiniGrid-Empty-5x5-v0", {"planner": "search"}),
    "sac with hindsight": ("sac", stock.Reach, {"her": True}),
    "a normaliser in the env": ("ppo", stock.normalised_pendulum, {}, "Pendulum-v1"),
    "a normaliser as the wrapper": ("ppo", "CartPole-v1", {"wrapper": stock.normalise_and_stack}),
    "a user's TD3 under VecNormalize": ("stable_baselines3:TD3", "Pendulum-v1", {}),
    "Crafter's pixels": ("ppo", "llmguide/Crafter-v0", {}, "StockCrafter"),
    "Crafter's symbols": ("ppo", "llmguide/CrafterSymbolic-v0", {"policy": COMPASS}, None),
}


def trained(algo, env, options):
    more = {"planner": None, "n_envs": 1, "levels": 4, "held_out": 0, "device": "cpu"}
    if "ppo" in algo or algo == "a2c":
        options = options | {"settings": {"n_steps": 128, **options.get("settings", {})}}
    run = llmguide.train(env, algo, 2000 if algo == "q" else 16, **more | options)
    if "TD3" in algo:
        run.model.set_env(VecNormalize(run.model.get_env(), clip_obs=1.0))
        run.learn(16)
    if algo != "q":  # So that each input counts, as it would after long training.
        generator, weights = torch.Generator().manual_seed(0), run.model.get_parameters()
        for each in weights["policy"].values():
            noise = torch.randn(each.shape, generator=generator) / each[0].numel() ** 0.5
            each += 3 * noise * (each.ndim > 1) if algo == "dqn" else noise / 2
        run.model.set_parameters(weights)
    return run


@torch.no_grad()
def model_says(model, obs, masks, state):
    """The chances as an export lists them, and the likeliest action, by SB3's own methods."""
    if isinstance(model, TabularQ):
        best = np.equal(row := model.values(obs[0]), max(row))
        return best / best.sum(), best.argmax(), None
    policy, given = model.policy, {"action_masks": masks} if takes_masks(model) else {}
    (best,), after = model.predict(obs, state, deterministic=True, **given)
    seen, name = policy.obs_to_tensor(obs)[0], type(model).__name__
    if name == "DQN":
        count, share = model.action_space.n, model.exploration_final_eps
        return np.eye(count)[best] * (1 - share) + share / count, best, None
    if name == "TD3":
        return np.r_[policy.scale_action(best), 0 * best], best, None
    if name == "SAC":
        mean, log_std, _ = policy.actor.get_action_dist_params(seen)
        return np.r_[mean[0], log_std[0].exp()], best, None
    if name == "RecurrentPPO":
        state = tuple(map(torch.tensor, state or [0 * each for each in after]))
        found = policy.get_distribution(seen, state, torch.zeros(1))[0]
    else:
        found = policy.get_distribution(seen, **given)
    if hasattr(found, "distributions"):
        return np.concatenate([each.probs[0] for each in found.distributions]), best, after
    if isinstance(inner := found.distribution, torch.distributions.Normal):
        return np.r_[inner.mean[0], inner.stddev[0]], best, after
    on = inner.probs[0].numpy()
    binary = isinstance(inner, torch.distributions.Bernoulli)
    return np.stack([1 - on, on], 1).ravel() if binary else on, best, after


def played(run, episodes, steps):
    """Random actions in the run's own env, and what the model says before each."""
    actions, said, scaler = [], [], getattr(run.model, "_vec_normalize_env", None)
    with closing(run.acting_envs(n_envs=1, compiled=False)) as venv:
        venv.action_space.seed(0)
        for seed in range(episodes):
            venv.use_evaluation_seeds(seed)
            obs, state, over = venv.reset(), None, [False]
            masks = VectorMasks(venv) if takes_masks(run.model) else None
            actions.append([])
            while not over[0] and len(actions[-1]) < steps:
                seen = scaler.normalize_obs(obs) if scaler else obs
                *own, state = model_says(run.model, seen, masks and masks.now([0]), state)
                said.append(own)
                actions[-1].append(venv.action_space.sample())
                obs, _, over, infos = venv.step(np.array(actions[-1][-1:]))
                if masks:
                    masks.note(over, infos, [0])
    return actions, said


@pytest.mark.parametrize("case", CASES)
def test_it_gives_the_models_chances_where_llmguide_cannot_be_imported(case, tmp_path):
    algo, env, options, *other = CASES[case]
    run = trained(algo, env, options)
    run.export(folder := tmp_path / "export")
    # From its tenth step on, stock Crafter does not repeat itself.
    actions, said = played(run, *((1, 9) if "Crafter" in case else (3, 60)))
    name = other[0] if other else getattr(env, "__name__", env)
    job = {"env": name, "actions": actions, "recorded": None, "masked": takes_masks(run.model)}
    if name is None:
        own = create(env)
        job["recorded"] = [[own.reset(seed=0)[0], *(own.step(a)[0] for a in actions[0])]]
    (file := tmp_path / "job").write_bytes(pickle.dumps(job | {"reads_env": "view" in options}))
    command = [sys.executable, stock.__file__, folder, file]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr

    for ours, theirs in zip(pickle.loads(file.read_bytes()), said, strict=True):
        assert ours[0] == pytest.approx(theirs[0], abs=2e-4)
        assert np.array(ours[1], float) == pytest.approx(theirs[1], abs=2e-4)
    assert np.ptp([chances for chances, _ in said], axis=0).max() > 0.01
    assert not any(b"site-packages" in each.read_bytes() for each in folder.glob("policy.*"))
    tree = ast.parse((folder / "policy.py").read_text("utf-8"))
    imports = (each for each in ast.walk(tree) if isinstance(each, ast.Import | ast.ImportFrom))
    packages = {getattr(each, "module", each.names[0].name).split(".")[0] for each in imports}
    assert packages - sys.stdlib_module_names == {"numpy", "onnxruntime"}
