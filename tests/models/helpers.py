import string
import subprocess
import sys

from llmguide.core import Completion, Cost, Scores


def user(text):
    return [{"role": "user", "content": text}]


def say(model, text="Hello"):
    return model.complete(user(text), max_tokens=16)


class Echo:
    """A user's own model, which reports tokens but not seconds."""

    name = "echo"
    can_score = True

    def __init__(self):
        self.calls = 0

    def complete(self, messages, *, max_tokens):
        self.calls += 1
        return Completion(messages[-1]["content"], cost=Cost(1, 10, 5))

    def score(self, prompt, options):
        self.calls += 1
        return Scores(tuple(-len(option) / 3 for option in options))


def python(code, *args):
    return subprocess.run(
        [sys.executable, "-c", code, *map(str, args)], capture_output=True, text=True, timeout=300
    )


def run_together(count, setup, work):
    """Runs `work` in `count` processes, each with its own `me`, once all have run `setup`."""
    code = f"import sys\nme = int(sys.argv[1])\n{setup}\nprint(flush=True)\ninput()\n{work}"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    children = [
        subprocess.Popen([sys.executable, "-c", code, str(i)], **pipes) for i in range(count)
    ]
    for child in children:
        child.stdout.readline()
    for child in children:
        child.stdin.write("\n")
        child.stdin.flush()
    for child in children:
        child.communicate(timeout=300)
    assert [child.returncode for child in children] == [0] * count


def tiny_network(architecture="llama", seed=0, **settings):
    import torch
    import transformers

    shape = {
        "vocab_size": 101,
        "hidden_size": 32,
        "intermediate_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 8,
        "max_position_embeddings": 64,
        "initializer_range": 0.3,
        "bos_token_id": 0,
        "eos_token_id": 0,
        "pad_token_id": 0,
    }
    config = transformers.AutoConfig.for_model(architecture, **shape | settings)
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        return transformers.AutoModelForCausalLM.from_config(config).eval()


def save_tiny_model(folder, seed=0, **settings):
    import tokenizers
    import transformers

    vocabulary = {token: i for i, token in enumerate(["<end>", *string.printable])}
    characters = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, merges=[]))
    characters.decoder = tokenizers.decoders.Fuse()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=characters, eos_token="<end>")
    tokenizer.save_pretrained(folder)
    tiny_network(seed=seed, **settings).save_pretrained(folder)
    return folder


def naive_score(network, prompt, option):
    """The option's log-probability from one ordinary forward pass over all the tokens."""
    import torch

    with torch.no_grad():
        logprobs = network(torch.tensor([prompt + option])).logits[0].log_softmax(-1)
    return sum(logprobs[len(prompt) - 1 + i, token].item() for i, token in enumerate(option))
