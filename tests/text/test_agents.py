"""Agents that learn from logs with no env, and that stand alone once they are saved."""

import lzma
import shutil

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, pipeline

from benchmarks.small_text_tasks import Helpdesk
from llmguide import InputError, text
from llmguide.text import Learner, generate
from llmguide.text.episodes import Turn
from tests.models.helpers import save_tiny_model
from tests.promises import support

each_mode = pytest.mark.parametrize("mode", ["frozen", "tokens"])
SYSTEM = {"role": "system", "content": 'Say {{ "little" }}.\n{% raw %}'}
OLD, NEW = {"cold": "coat", "wet": "hat", "dark": "lamp"}, {"sunny": "fizz", "icy": "skis"}


def asked(question):
    return [SYSTEM, {"role": "user", "content": question}]


def logs(answers, copies=10, **more):
    said = ((asked(q), {"role": "assistant", "content": a}) for q, a in answers.items())
    return [{"messages": [*start, reply], **more} for start, reply in said] * copies


def replies(agent, questions):
    return {question: agent.reply(asked(question)) for question in questions}


@pytest.fixture
def build(tiny_model):
    def learner(data, algo="bc", mode="frozen", **options):
        small = {"model": tiny_model, "learning_rate": 0.003, "batch_size": 16, "temperature": 0}
        return Learner(None, algo, data=data, mode=mode, **small | options)

    return learner


@each_mode
def test_a_saved_agent_replies_with_no_data_and_learns_on_from_more(build, mode, tmp_path):
    learner = build(logs(OLD), mode=mode)
    learner.learn(120, checkpoint=tmp_path / "first")
    assert [row["steps"] for row in learner.history] == [0, 50, 100, 120]
    assert learner.history[0]["loss"] > 0.5 > 0.1 > learner.history[-1]["loss"]
    assert learner.evaluate()["accuracy"] == 1
    assert b"cold" not in (tmp_path / "first/checkpoint.pt").read_bytes()

    agent = text.load(tmp_path / "first")
    assert (replies(agent, OLD), agent.steps, agent.history) == (OLD, 120, learner.history)
    assert agent.reply(asked("wet")[1:]) == "hat"  # It has its system prompt.
    for use, message in ((agent.evaluate, "no env"), (lambda: agent.learn(200), "data=")):
        with pytest.raises(InputError, match=message):
            use()

    agent = text.load(tmp_path / "first", data=logs(NEW) + logs(OLD, 3))
    with pytest.raises(InputError, match=r"began from a saved agent\. Name another folder"):
        agent.learn(150, checkpoint=tmp_path / "first")
    agent.learn(150, checkpoint=tmp_path / "second")
    assert replies(text.load(tmp_path / "second"), OLD | NEW) == OLD | NEW


@each_mode
def test_new_data_changes_nothing_until_it_is_learned(build, mode, tmp_path):
    build(logs(OLD), mode=mode).learn(20, checkpoint=tmp_path)
    agents = text.load(tmp_path), text.load(tmp_path, data=logs(NEW))
    turns = [Turn("wet", "hat", 0, tuple(OLD.values()))]
    before, after = (each._method.network.decide(turns).logits for each in agents)
    assert torch.allclose(before, after[:, : before.shape[1]], atol=1e-3)
    assert agents[1].steps == 0


def test_what_is_held_out_is_not_learned(build):
    rng = np.random.default_rng(0)
    lottery = {f"ticket {n}": str(rng.integers(4)) for n in range(100)}
    learner = build(logs(lottery, 1), validation=0.4, batch_size=64)
    learner.learn(200)
    found = learner.validate()
    assert found["train_accuracy"] > 0.9 > 0.5 > found["accuracy"]
    assert found["loss"] > 1 > found["train_loss"]
    assert "loss" not in build(logs(OLD), validation=0).validate()


@pytest.mark.parametrize("algo", ["bc", "ilql"])
def test_the_stock_classes_write_what_the_agent_does(build, algo, tmp_path):
    # BC follows the many, and ILQL the few that paid.
    worse = dict.fromkeys(OLD, "no")
    data = logs(OLD) if algo == "bc" else logs(OLD, 10, reward=1) + logs(worse, 20)
    build(data, algo, "tokens").learn(200, checkpoint=tmp_path / "agent")
    agent = text.load(tmp_path / "agent")
    assert replies(agent, OLD) == OLD
    if algo == "ilql":
        with pytest.raises(InputError, match="data="):
            agent.export(tmp_path / "out")
        agent = text.load(tmp_path / "agent", data=data)
    agent.export(tmp_path / "out")

    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "out")
    model = AutoModelForCausalLM.from_pretrained(tmp_path / "out")
    write = pipeline("text-generation", model, tokenizer=tokenizer)
    for question, answer in OLD.items():
        assert write(asked(question))[0]["generated_text"][-1]["content"].strip() == answer
    prompt = tokenizer.apply_chat_template(asked("wet")[1:], add_generation_prompt=True)
    network = agent._method.network
    assert tuple(prompt["input_ids"]) == network.prompt("wet")
    more = {"output_scores": True, "return_dict_in_generate": True}
    scores = torch.cat(model.generate(torch.tensor([prompt["input_ids"]]), **more).scores)
    own = agent._method.logits(network.decide([Turn("wet", "hat")]).choices).softmax(-1)
    chances = scores.softmax(-1)[:, network.action_tokenizer.vocabulary]
    assert torch.allclose(chances, own, atol=1e-4 if algo == "bc" else 0.1)


def test_an_agent_from_logs_goes_on_by_ppo_in_an_env(tiny_model, tmp_path):
    def chat(episode):
        lines = episode.last.split("\n")
        roles = ["assistant" if line.startswith("> ") else "user" for line in lines]
        said = zip(roles, lines, strict=True)
        return {"messages": [SYSTEM, *({"role": r, "content": t.lstrip("> ")} for r, t in said)]}

    data = list(map(chat, generate(Helpdesk, 200)))
    Learner(None, data=data, model=tiny_model).learn(30, checkpoint=tmp_path)
    agent = text.load(tmp_path, env=Helpdesk, algo="ppo")
    assert agent.evaluate()["success"] < 0.5
    agent.learn(1500)
    assert agent.evaluate()["success"] >= 0.95


@pytest.mark.parametrize(("algo", "steps"), [("ilql", 300), ("ppo", 1500)])
def test_the_defaults_solve_a_small_task(algo, steps):
    learner = Learner(Helpdesk, algo)
    learner.learn(steps)
    assert learner.evaluate()["success"] >= 0.95


def test_an_agent_needs_the_model_that_it_was_built_on(build, tiny_model, tmp_path):
    copy = shutil.copytree(tiny_model.removeprefix("hf:"), tmp_path / "model")
    build(logs(OLD), model=f"hf:{copy}").learn(60, checkpoint=tmp_path)
    shutil.rmtree(copy)
    with pytest.raises(InputError, match="its new place"):
        text.load(tmp_path)
    assert replies(text.load(tmp_path, model=tiny_model), OLD) == OLD
    shape = {"hidden_size": 64, "intermediate_size": 128, "head_dim": 16}
    other = save_tiny_model(tmp_path / "other", **shape, max_position_embeddings=2048)
    with pytest.raises(InputError, match="other weights"):
        text.load(tmp_path, model=f"hf:{other}")
    with pytest.raises(InputError, match="mode is 'frozen' for good"):
        text.load(tmp_path, model=tiny_model, mode="tokens")


def test_an_old_checkpoint_stands_alone_once_it_is_saved_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    support.place_tiny_model()
    packed = (support.STORED / "text-frozen.pt.xz").read_bytes()
    (tmp_path / "checkpoint.pt").write_bytes(lzma.decompress(packed))
    with pytest.raises(InputError, match="its load and then its save"):
        text.load(".")
    (learner := support.text_learner("frozen")).load(".")
    learner.save(".")
    assert text.load(".", env=support.Corridor).evaluate(50) | {"score": 0} == (
        learner.evaluate(50) | {"score": 0}
    )


@pytest.mark.parametrize(
    ("algo", "options", "message"),
    [
        ("ilql", {}, 'the data has none but 0.*"bc"'),
        ("filtered_bc", {}, "learns from rewards"),
        ("ppo", {}, "needs an env. With none, use: bc, filtered_bc, mc, ilql"),
        ("bc", {"data": None}, "Pass a file or a list as data="),
        ("bc", {"data": 5}, "no env"),
        ("bc", {"planner": "search"}, "planner is for a task"),
        ("bc", {"validation": 1}, "holds out all"),
        ("bc", {"data": [[SYSTEM]]}, "data must be"),
    ],
)
def test_bad_input_names_its_fix(build, algo, options, message):
    with pytest.raises(InputError, match=message):
        build(**{"data": logs(OLD), "algo": algo, **options})


def test_only_token_mode_exports(build, tmp_path):
    (learner := build(logs(OLD))).learn(1)
    with pytest.raises(InputError, match='mode="tokens"'):
        learner.export(tmp_path)
