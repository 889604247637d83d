"""A local model's revision, precision, template and tokenizer, and the device of a run's models."""

import json
import shutil

import numpy as np
import pytest
import torch
import transformers

import llmguide
from llmguide import InputError
from llmguide.models import checkpoints, load_model, weights
from llmguide.models.answers import answer_in
from llmguide.models.embedding import Embedder
from llmguide.studies import dispatch, runner
from tests.models.helpers import save_tiny_model, say, user
from tests.support.workers import in_this_process

OLD, NEW = "a" * 40, "b" * 40
LAKE = "FrozenLake-v1"


def test_a_pinned_revision_is_the_one_that_runs(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    repository = tmp_path / "models--owner--pinned"
    (repository / "refs").mkdir(parents=True)
    expected = {}
    for seed, (commit, name) in enumerate([(OLD, "v1"), (NEW, "main")]):
        folder = save_tiny_model(
            repository / "snapshots" / commit, seed, max_position_embeddings=2048
        )
        (repository / "refs" / name).write_text(commit)
        expected[commit] = load_model(f"hf:{folder}").score("a", ["b"]).logprobs
    assert expected[OLD] != expected[NEW]
    for pin, commit, source in (
        ("", NEW, "model"),
        ("@v1", OLD, "model"),
        (f"@{OLD}", OLD, "cache"),
    ):
        scores = load_model(f"hf:owner/pinned{pin}").score("a", ["b"])
        assert (scores.logprobs, scores.source) == (expected[commit], source)
    run = llmguide.train(LAKE, "q", 20, planner="hf:owner/pinned@v1")
    assert run.models == {"hf:owner/pinned@v1": {"revision": OLD, "dtype": "float32"}}
    with pytest.raises(InputError, match="Nothing follows the @"):
        load_model("hf:owner/pinned@")


def test_each_precision_has_replies_of_its_own(tiny_folder):
    models = [load_model(f"hf:{tiny_folder}", dtype=each) for each in ("float32", "bfloat16")]
    single, half, *again = (model.score("abc", ["de"]) for model in models * 2)
    assert (single.source, half.source) == ("model", "model")
    assert single.logprobs != half.logprobs
    assert [each.logprobs for each in again] == [single.logprobs, half.logprobs]


def with_template(folder, text):
    (folder / "chat_template.jinja").write_text(text)
    return f"hf:{folder}"


@pytest.mark.parametrize("system", ["{{ raise_exception('No system role') }}", ""])
def test_a_template_with_no_system_role_gets_the_rules(tiny_folder, system):
    each = f"{{% if m.role == 'system' %}}{system}{{% else %}}{{{{ m.content }}}}{{% endif %}}"
    spec = with_template(tiny_folder, f"{{% for m in messages %}}{each}{{% endfor %}}")
    chat = [{"role": "system", "content": "Rules"}, *user("Hi")]
    assert load_model(spec).complete(chat, max_tokens=1).cost.prompt_tokens == len("Rules\n\nHi")


def test_a_template_gets_the_effort_and_can_open_a_thought(tiny_folder):
    spec = with_template(tiny_folder, "{{ reasoning_effort }}{{ '<think>' if enable_thinking }}")
    low, none = (say(load_model(spec, reasoning_effort=each)) for each in ("low", "none"))
    assert (low.cost.prompt_tokens, none.cost.prompt_tokens) == (len("low<think>"), len("none"))
    assert (low.text.startswith("<think>"), none.text.startswith("<think>")) == (True, False)


def test_thoughts_that_special_tokens_mark_are_found(tiny_folder, monkeypatch):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_folder)
    tokenizer.add_special_tokens({"additional_special_tokens": ["[THINK]", "[/THINK]"]})
    tokenizer.save_pretrained(tiny_folder)
    written = torch.tensor([tokenizer.encode("[THINK]no[/THINK]yes<end>")])
    monkeypatch.setattr(
        transformers.LlamaForCausalLM,
        "generate",
        lambda self, prompt, **_: torch.cat([prompt, written], 1),
    )
    assert answer_in(say(load_model(f"hf:{tiny_folder}"))) == "yes"


def test_an_embedder_needs_no_pad_token_and_no_stated_length(tiny_folder):
    texts = ["a", "a longer one", "b", "x" * 500]
    together = Embedder(f"hf:{tiny_folder}")(texts)
    alone = [Embedder(f"hf:{tiny_folder}")([text])[0] for text in texts]
    np.testing.assert_allclose(together, alone, atol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(together, axis=1), 1, atol=1e-5)


@pytest.fixture
def loads(monkeypatch):
    """A GPU seems to be there. This lists the devices that weights are sent to."""
    devices, load = [], weights.load

    def on_cpu_only(source, revision, device, *args, **kwargs):
        devices.append(device.type)
        assert device.type == "cpu"
        return load(source, revision, device, *args, **kwargs)

    monkeypatch.setattr(weights, "load", on_cpu_only)
    monkeypatch.setattr("torch.accelerator.current_accelerator", lambda **_: torch.device("cuda"))
    assert weights.choose_device("auto").type == "cuda"
    return devices


@pytest.fixture
def unloaded(tiny_model, tmp_path):
    """A copy, of which this process holds no weights yet."""
    return f"hf:{shutil.copytree(tiny_model.removeprefix('hf:'), tmp_path / 'copy')}"


def event(*step):
    return "You walk."


def used(spec):
    revision = checkpoints.revision(checkpoints.weights_of(spec, "A test"))
    return {spec: {"revision": revision, "dtype": "float32"}}


@pytest.mark.parametrize("built", [str, llmguide.make_planner])
def test_a_cpu_run_keeps_its_planner_there_and_names_it(built, unloaded, loads, tmp_path):
    llmguide.train(LAKE, "q", 50, planner=built(unloaded), device="cpu", out=tmp_path / "run")
    assert loads == ["cpu"]
    assert json.loads((tmp_path / "run/run.json").read_text())["models"] == used(unloaded)


@pytest.mark.parametrize("arm", ["planner", "judge"])
@in_this_process()
def test_a_studys_cpu_worker_sees_no_gpu(arm, unloaded, loads, tmp_path, monkeypatch):
    environments, pool = [], dispatch.Pool

    def noting(each):
        environments.extend(each)
        return pool(each)

    monkeypatch.setattr(dispatch, "Pool", noting)
    judge = {"name": "judge", "objective": "Go.", "model": unloaded, "event": f"{__name__}:event"}
    arms = {"one": {"planner": unloaded} if arm == "planner" else {"role": judge}}
    spec = {"envs": [LAKE], "algos": ["q"], "seeds": 1, "steps": 50, "arms": arms}
    monkeypatch.setattr(runner, "report", lambda *_, **__: None)
    llmguide.study(spec, tmp_path / "out", workers=1)
    assert (loads, environments[0]) == (["cpu"], {"CUDA_VISIBLE_DEVICES": ""})
    (file,) = (tmp_path / "out/runs").glob("*.json")
    assert json.loads(file.read_text())["models"] == used(unloaded)
