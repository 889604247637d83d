"""A new algorithm is one file, as here, and one line in the registry."""

import json

import gymnasium as gym
import pytest
import stable_baselines3 as sb3
from pydantic import Field

import llmguide
from llmguide import InputError, registry
from llmguide.arguments import Whole
from llmguide.families.text import TextFamily
from llmguide.text import Learner
from llmguide.text.methods.base import BC
from llmguide.training.algorithm import Algorithm, algorithm_named
from llmguide.training.learner_options import LearnerOptions
from llmguide.training.vector_algorithm import VectorAlgorithm
from tests.text.support import Corridor

LAKE = "FrozenLake-v1"


class DQNOptions(LearnerOptions):
    memory: Whole = Field(500, ge=1, le=10**6, description="The transitions that it keeps.")


class DQNAlgorithm(VectorAlgorithm):
    options = DQNOptions
    recipe = {"learning_starts": 64}  # noqa: RUF012
    action_spaces = (gym.spaces.Discrete,)

    def model_class(self):
        return sb3.DQN

    def own_options(self, given):
        own = super().own_options(given)
        return own.model_copy(update={"settings": {**own.settings, "buffer_size": own.memory}})


class TwiceBC(BC):
    def round(self, done):
        return super().round(done) + super().round(done + 1)


@pytest.fixture
def added(monkeypatch):
    monkeypatch.setitem(registry.ALGORITHMS, "toy", "tests.seams.test_algorithm:DQNAlgorithm")
    monkeypatch.setitem(registry.TEXT_METHODS, "twice", TwiceBC)


def test_it_trains_evaluates_and_saves(added, tmp_path):
    run = llmguide.train(LAKE, "toy", 256, planner="search", memory=300, out=tmp_path)
    assert (type(run.model), run.model.buffer_size, run.model.learning_starts) == (sb3.DQN, 300, 64)
    assert run.model._n_updates > 0 < len(run.episodes)
    assert run.evaluate(3).keys() == {"return", "success"}
    assert json.loads((tmp_path / "run.json").read_text())["settings"]["memory"] == 300
    assert sb3.DQN.load(tmp_path / "model.zip").num_timesteps == 256


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        ("Pendulum-v1", {}, "TOY cannot take Box actions, only Discrete"),
        (LAKE, {"memory": 0}, "memory must be a whole number from 1 to 1,000,000, not 0"),
        (LAKE, {"memry": 9}, "Unknown option 'memry'. Did you mean 'memory'"),
        (LAKE, {"imitation": 1}, "Unknown option 'imitation'"),
        (LAKE, {"settings": {"tua": 1}}, "Unknown TOY setting 'tua'. Did you mean 'tau'"),
    ],
)
def test_its_spaces_and_options_are_checked(added, env, options, message):
    with pytest.raises(InputError, match=message):
        llmguide.train(env, "toy", 64, planner=None, **options)


def test_it_is_studied_beside_the_others(added, tmp_path):
    study = {"envs": LAKE, "algos": ["toy", "q"], "seeds": 1, "steps": 512, "evaluations": 2}
    study |= {"eval_episodes": 2, "arms": {"a": {"planner": "search", "toy": {"memory": 300}}}}
    toy, q = llmguide.study(study, tmp_path, workers=1).groups.values()
    assert toy.runs[0]["metrics"]["step"] == q.runs[0]["metrics"]["step"] == [0, 256, 512]
    assert toy.runs[0]["settings"]["learner"]["buffer_size"] == 300


def test_a_new_text_method_is_a_learner_and_an_algorithm(added, tiny_model):
    learner = Learner(Corridor, "twice", model=tiny_model, data=5)
    learner.learn(1)
    assert learner.steps == 2
    assert isinstance(algorithm_named("twice", TextFamily().algorithms()), Algorithm)


@pytest.mark.parametrize("name", ["ppo", "a2c", "q", "text ilql"])
def test_each_is_built_trained_saved_and_loaded_in_one_way(name, tmp_path, tiny_model):
    if name.startswith("text"):
        algorithm, env = algorithm_named("ilql", TextFamily().algorithms()), Corridor
        given = {"steps": 30, "planner": None, "model": tiny_model, "data": 20}
    else:
        algorithm, env, given = algorithm_named(name), LAKE, {"steps": 3000, "planner": "search"}
    algorithm.check(spec := algorithm.spec(env, given))
    run, blank = algorithm.build(spec), algorithm.build(spec)
    algorithm.learn([run])
    assert (run.complete, blank.complete) == (True, False)
    run.save(tmp_path)
    assert blank.evaluate(200) != run.evaluate(200)
    algorithm.load(blank, tmp_path)
    assert blank.evaluate(200) == run.evaluate(200)
    assert json.loads((tmp_path / "run.json").read_text())["settings"]["algo"] == algorithm.name


@pytest.mark.parametrize("name", ["PPO", "A2C"])
def test_train_builds_the_class_that_scripts_use(name):
    assert type(llmguide.train(LAKE, name, 1, planner=None).model) is getattr(llmguide, name)
