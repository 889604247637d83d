import pytest
import torch
import transformers

from llmguide.models import DEFAULT_MODEL, load_model, scoring
from llmguide.models.engine import Engine
from tests.models.helpers import naive_score, tiny_network

OPTIONS = [[5, 6, 7], [5, 6, 8], [5], [9, 6, 7, 7], [5, 6], [5, 6, 7], [4]]
BASE = list(range(10, 30))
PROMPTS = [BASE, BASE, [*BASE, 5, 6, 1], [*BASE[:9], 2, 3], BASE[:4], [3], [3, 4], BASE[::-1]]

TREE = [(name, {"sliding_window": None}) for name in sorted(scoring.TREE_ARCHITECTURES)]
TREE += [
    ("llama", {"rope_parameters": {"rope_type": kind, "rope_theta": 1e4, "factor": 2.0}})
    for kind in ("linear", "yarn")
]
PLAIN = [
    ("mistral", {"sliding_window": 4}),
    ("llama", {"rope_parameters": {"rope_type": "dynamic", "rope_theta": 1e4, "factor": 2.0}}),
    ("bloom", {}),
    ("mamba", {}),
]


@pytest.mark.parametrize(
    ("architecture", "settings", "tree"),
    [(*case, True) for case in TREE] + [(*case, False) for case in PLAIN],
)
@torch.no_grad()
def test_scorers_match_a_naive_pass_whatever_came_before(architecture, settings, tree):
    network = tiny_network(architecture, **settings)
    assert scoring.takes_tree_mask(network.config) == tree
    scorer = (scoring.TreeScorer if tree else scoring.PlainScorer)(network)
    for prompt in PROMPTS:
        expected = [naive_score(network, prompt, option) for option in OPTIONS]
        assert scorer.score(prompt, OPTIONS) == pytest.approx(expected, abs=1e-3)


@torch.no_grad()
def test_one_pass_runs_only_new_tokens_and_inner_nodes():
    network = tiny_network()
    lengths = []
    network.register_forward_pre_hook(lambda _, args: lengths.append(args[0].shape[1]))
    scorer = scoring.TreeScorer(network)
    scorer.score(BASE, OPTIONS)
    scorer.score([*BASE[:-1], 1, 2], OPTIONS)
    inner_nodes = len(["5", "5 6", "9", "9 6", "9 6 7"])
    assert lengths == [len(BASE) + inner_nodes, 2 + inner_nodes]


@torch.no_grad()
def test_many_options_are_split_over_passes(monkeypatch):
    monkeypatch.setattr(scoring, "OPTIONS_PER_PASS", 3)
    network = tiny_network()
    expected = [naive_score(network, BASE, option) for option in OPTIONS]
    assert scoring.TreeScorer(network).score(BASE, OPTIONS) == pytest.approx(expected, abs=1e-3)


@torch.no_grad()
def test_an_interrupted_pass_does_not_spoil_the_next():
    def interrupt(*_):
        raise KeyboardInterrupt

    network = tiny_network()
    scorer = scoring.TreeScorer(network)
    expected = scorer.score(BASE, OPTIONS)
    with network.model.layers[0].register_forward_hook(interrupt), pytest.raises(KeyboardInterrupt):
        scorer.score([*BASE[:9], 1, 2], OPTIONS)
    assert scorer.score(BASE, OPTIONS) == pytest.approx(expected, abs=1e-3)


def test_the_default_model_matches_a_naive_pass():
    model = load_model(DEFAULT_MODEL, cache=False, device="cpu")
    name = DEFAULT_MODEL.removeprefix("hf:")
    encode = transformers.AutoTokenizer.from_pretrained(name).encode
    network = transformers.AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    options = [" pick up the red key\n", " pick up the red ball\n", " open the door\n"]
    for state in ("You hold nothing.", "You hold the red key."):
        prompt = f"Goal: open the red door.\n{state}\nNext:"
        tokens = encode(prompt)
        expected = [naive_score(network, tokens, encode(option)) for option in options]
        assert model.score(prompt, options).logprobs == pytest.approx(expected, abs=1e-3)


def test_options_gain_no_start_of_text_space():
    tokenizer = transformers.LlamaTokenizer(
        vocab={"<unk>": 0, "<s>": 1, "</s>": 2, "▁": 3, "a": 4, "b": 5, "c": 6, "bc": 7},
        merges=[("b", "c")],
    )
    assert tokenizer.encode("a", add_special_tokens=False) == [3, 4]
    network = tiny_network()
    scores = Engine("tiny", tokenizer, network).score("ab", ["a", " a"])
    expected = [naive_score(network, tokenizer.encode("ab"), tail) for tail in ([4], [3, 4])]
    assert scores.logprobs == pytest.approx(expected, abs=1e-3)
