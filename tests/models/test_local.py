import json
import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
import torch

from llmguide.core import InputError, ModelError
from llmguide.models import DEFAULT_MODEL, load_model, weights
from tests.models.helpers import python, save_tiny_model, say, tiny_network, user
from tests.support.llama import free_port

ASK = """
import sys
from llmguide.core import ModelError
from llmguide.models import load_model
try:
    model = load_model(sys.argv[1])
    assert model.score("One, two,", [" three"]).source == "model"
    model.complete([{"role": "user", "content": "Hello"}], max_tokens=2)
except ModelError as error:
    sys.exit(str(error))
"""


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_downloaded_model_runs_silently_with_no_hub(monkeypatch):
    load_model(DEFAULT_MODEL, cache=False).score("a", ["b"])
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{free_port()}")
    done = python(ASK, DEFAULT_MODEL)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_an_unreachable_hub_gives_one_message(monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{free_port()}")
    (message,) = python(ASK, "hf:nobody/nothing").stderr.splitlines()
    assert "nobody/nothing could not be downloaded" in message
    assert "network" in message


def test_a_name_that_the_hub_lacks_gives_one_message(tmp_path, monkeypatch):
    class EmptyHub(SimpleHTTPRequestHandler):
        def log_message(self, *args):
            """Keeps stderr clean."""

    with HTTPServer(("127.0.0.1", 0), partial(EmptyHub, directory=tmp_path)) as hub:
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        done = python(ASK, "hf:nobody/nothing")
        hub.shutdown()
    (message,) = done.stderr.splitlines()
    assert "the Hub answered 404). Check the name" in message


def test_weights_load_once_and_only_when_asked(tiny_folder, monkeypatch):
    loads = []
    load = weights.load
    monkeypatch.setattr(weights, "load", lambda *args: loads.append(args) or load(*args))
    models = [load_model(f"hf:{tiny_folder}", cache=False, device="cpu") for _ in range(2)]
    assert not loads
    for model in models:
        model.score("a", ["b"])
    assert len(loads) == 1


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_works_in_a_child_process(method, tiny_folder):
    model = load_model(f"hf:{tiny_folder}", cache=False, device="cpu")
    request = ("a long enough prompt" * 2, ["b", "cd"])
    expected = model.score(*request).logprobs
    with multiprocessing.get_context(method).Pool(1) as pool:
        scores = pool.apply_async(model.score, request).get(timeout=300)
    assert scores.logprobs == pytest.approx(expected, abs=1e-3)


def test_threads_do_not_disturb_each_other(tiny_folder):
    model = load_model(f"hf:{tiny_folder}", cache=False)
    prompts = [f"shared {i} and more" for i in range(24)]

    def score(prompt):
        return model.score(prompt, ["abc"]).logprobs[0]

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(score, prompts))
    assert together == pytest.approx([score(prompt) for prompt in prompts], abs=1e-3)


def test_a_model_with_no_chat_template_gets_a_plain_dialogue(tiny_folder):
    reply = say(load_model(f"hf:{tiny_folder}"), "Hi")
    assert reply.cost.prompt_tokens == len("User: Hi\n\nAssistant:")


def test_decoding_ignores_the_checkpoints_sampling_settings(tiny_folder, tmp_path):
    twin = save_tiny_model(tmp_path / "twin")
    edit_json(
        twin / "generation_config.json", do_sample=True, temperature=5.0, repetition_penalty=9.0
    )
    assert say(load_model(f"hf:{twin}")).text == say(load_model(f"hf:{tiny_folder}")).text


def test_the_context_bounds_prompts_and_replies(tiny_folder):
    model = load_model(f"hf:{tiny_folder}")
    with pytest.raises(ModelError, match=r"takes 65 tokens.* holds 64"):
        model.score("a" * 60, ["b", "bcdef"])
    with pytest.raises(ModelError, match="holds 64"):
        say(model, "a" * 60)
    reply = model.complete(user("a" * 40), max_tokens=100)
    assert (reply.cut_off, reply.cost.tokens) == (True, 64)


def test_an_empty_reply_is_an_error(tiny_folder):
    edit_json(tiny_folder / "generation_config.json", eos_token_id=list(range(101)))
    with pytest.raises(ModelError, match="empty reply"):
        say(load_model(f"hf:{tiny_folder}"))


def test_a_chat_template_may_refuse(tiny_folder):
    (tiny_folder / "chat_template.jinja").write_text("{{ raise_exception('No system role') }}")
    with pytest.raises(ModelError, match=r"chat template .*No system role"):
        say(load_model(f"hf:{tiny_folder}"))


def test_nan_weights_are_an_error(tiny_folder):
    network = tiny_network()
    network.lm_head.weight.data.fill_(torch.nan)
    network.save_pretrained(tiny_folder)
    with pytest.raises(ModelError, match="NaN"):
        load_model(f"hf:{tiny_folder}").score("a", ["b"])


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: (folder / "model.safetensors").unlink(),
        lambda folder: (folder / "model.safetensors").write_bytes(b"junk"),
        lambda folder: (folder / "config.json").write_text("{"),
        lambda folder: [file.unlink() for file in folder.glob("tokenizer*")],
        lambda folder: edit_json(folder / "config.json", num_hidden_layers=3),
    ],
    ids=["no weights", "bad weights", "bad config", "no tokenizer", "a layer is missing"],
)
def test_a_damaged_folder_gives_one_line(damage, tiny_folder):
    damage(tiny_folder)
    with pytest.raises(ModelError, match=r"^The model .* could not be loaded .*$"):
        load_model(f"hf:{tiny_folder}").score("a", ["b"])


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(ModelError, match=r"absent is not a folder with a config\.json"):
        load_model(f"hf:{tmp_path / 'absent'}")


def test_a_checkpoints_own_code_is_not_run(tiny_folder, tmp_path):
    marker = tmp_path / "ran"
    (tiny_folder / "custom.py").write_text(f"open({str(marker)!r}, 'w').close()")
    classes = {"AutoConfig": "custom.Config", "AutoModelForCausalLM": "custom.Model"}
    edit_json(tiny_folder / "config.json", model_type="custom", auto_map=classes)
    with pytest.raises(ModelError, match="no custom code"):
        load_model(f"hf:{tiny_folder}").score("a", ["b"])
    assert not marker.exists()


@pytest.mark.parametrize("device", ["cuda:99", "toaster"])
def test_an_unavailable_device_is_refused_at_once(device):
    with pytest.raises(InputError, match=r"not available\. Choose from: auto, cpu"):
        load_model(DEFAULT_MODEL, device=device)


def test_auto_takes_the_gpu_and_agrees_with_the_cpu(gpu, tiny_folder):
    assert weights.choose_device("auto").type == gpu
    cpu, auto = (load_model(f"hf:{tiny_folder}", cache=False, device=d) for d in ("cpu", "auto"))
    expected = cpu.score("abc", ["de", "df"]).logprobs
    assert auto.score("abc", ["de", "df"]).logprobs == pytest.approx(expected, abs=1e-2)
    assert say(auto).text == say(cpu).text
