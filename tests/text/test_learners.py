import numpy as np
import pytest
import torch

from llmguide import InputError, train
from llmguide.text import Learner, generate, losses, write_data
from llmguide.text.episodes import Episode, LiveEpisode, Turn
from llmguide.text.networks.trunk import Trunk
from tests.models.helpers import tiny_network
from tests.support.fakes import Liking, Scripted
from tests.text.support import Bits, Corridor, likes_ones

MAZE = {"gamma": 0.95, "expectile": 0.9, "conservatism": 0, "beta": 50}
each_mode = pytest.mark.parametrize("mode", ["frozen", "tokens"])


@pytest.fixture
def build(tiny_model):
    def learner(env, algo, mode="frozen", **options):
        more = {"learning_rate": 0.003, "batch_size": 32, "pretrain": 40, "comparisons": 64}
        return Learner(env, algo, mode=mode, model=tiny_model, **{**more, **options})

    return learner


@each_mode
def test_half_a_character_in_the_data_is_read_and_then_named(build, mode, tmp_path):
    write_data(tmp_path / "data.jsonl", [Episode([Turn("A door.", "smile \ud83d")])])
    with pytest.raises(InputError, match=r"smile \\ud83d.*half of a character"):
        build(Corridor, "bc", mode, data=tmp_path / "data.jsonl")


def q_values(learner, observation, actions):
    """At each action's last decision."""
    network = learner._method.network
    with torch.no_grad():
        d = network.decide([Turn(observation, action) for action in actions])
        return (learner._method.scale * d.taken(network.critic.q(d.choices))[0, d.last]).tolist()


def test_ilql_stitches_a_path_that_no_episode_holds():
    learner = Learner("llmguide/Maze-v0", "ilql", **MAZE)
    far = [each for each in learner.data if "You are in row 1" in each.turns[0].observation]
    assert far
    assert not any(each.success for each in far)
    learner.learn(1000)
    assert learner.evaluate(25)["success"] == 1
    assert learner.evaluate(25)["score"] > 97
    assert learner.anchors.best == pytest.approx(-6.84)


@each_mode
def test_mc_finds_the_behaviour_policys_values_and_ilql_their_expectile(build, mode):
    options = {"gamma": 1, "conservatism": 0, "expectile": 0.8, "batch_size": 128, "data": 2000}
    # A room takes random play 2 steps, and 1/τ under the expectile, which nears the best.
    for algo, values in (("mc", [-3, -5]), ("ilql", [-2.25, -3.5])):
        learner = build(Corridor, algo, mode, learning_rate=0.001, **options)
        learner.learn(500)
        assert q_values(learner, "b", ["go", "wait"]) == pytest.approx(values, rel=0.1)


@each_mode
@pytest.mark.parametrize("algo", ["bc", "filtered_bc", "mc", "ilql", "online_filtered_bc", "ppo"])
def test_each_learner_does_what_it_should_on_a_users_task(build, algo, mode):
    learner = build(Corridor, algo, mode, keep=0.1, online_rate=1 if mode == "frozen" else 0.2)
    learner.learn(150)
    found = learner.evaluate(100)["return"]
    assert -7.5 < found < -5 if algo == "bc" else found > -4


@each_mode
@pytest.mark.parametrize("algo", ["mtpo", "mtpo_tau", "rlhf", "single_turn_rlhf"])
def test_each_preference_learner_follows_its_judge(build, algo, mode):
    learner = build(Bits, algo, mode, judge=likes_ones, online_rate=1)
    learner.learn(640)
    assert learner.evaluate(40)["win_rate"] > 0.68


def test_deep_mtpo_nears_the_equilibrium_that_deep_rlhf_misses(build):
    found = {}
    for algo in ("mtpo", "rlhf"):
        learner = build(
            Bits, algo, kl=0.1 if algo == "mtpo" else 0.001, comparisons=2000, learning_rate=1e-3
        )
        learner.learn(8000)
        found[algo] = learner.evaluate(4)["exploitability"]
    assert found["mtpo"] < 0.08 < found["rlhf"]


def test_only_the_agents_tokens_are_decisions(build):
    network = build(Corridor, "bc", "tokens")._method.network
    turns = [Turn("a long observation", "go"), Turn("b", "wait")]
    d = network.decide(turns)
    assert d.turn.tolist() == [0] * len(" go$") + [1] * len(" wait$")
    whole = torch.tensor(
        [network.action_tokenizer.prompt("b") + network.action_tokenizer.action("wait")]
    )
    states = network.trunk.body(whole).last_hidden_state[0, -7:-1]
    assert torch.allclose(d.logits[4:], states @ network.outputs.T, atol=1e-4)


def test_writing_side_by_side_has_the_logits_of_one_pass(build):
    network = build(Corridor, "bc", "tokens")._method.network
    seats = [LiveEpisode(Corridor(), 0) for _ in range(6)]
    for count, seat in enumerate(seats):
        seat.observation = "ab" * (count % 3)
    writer = network.policy(lambda each: each[0].logits, np.random.default_rng(0))
    for seat, action in zip(seats * 2, writer(seats) + writer(seats), strict=True):
        prompt = network.action_tokenizer.prompt(seat.observation)
        used = [writer._known[prompt + action.tokens[:n]] for n in range(len(action.tokens))]
        assert np.allclose(
            used, network.decide([Turn(seat.observation, action)]).logits.detach(), atol=1e-4
        )


@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_keeping_the_lower_blocks_changes_no_state_and_no_gradient(architecture):
    trunk, texts = Trunk(tiny_network(architecture), 1), [(5, 6, 7, 8), (9, 3)]
    assert trunk._lower == 1
    learning = [each for each in trunk.parameters() if each.requires_grad]
    quick, plain = (
        torch.cat(trunk(texts, [2, 1])),
        trunk._run_all_blocks(texts)[[0, 0, 1], [2, 3, 1]],
    )
    assert torch.allclose(quick, plain, atol=1e-4)
    gradients = (torch.autograd.grad(each[:, 0].sum(), learning) for each in (quick, plain))
    assert all(torch.allclose(a, b, atol=1e-3) for a, b in zip(*gradients, strict=True))


def test_a_real_model_learns_to_write_the_mazes_moves():
    learner = Learner("llmguide/Maze-v0", "bc", mode="tokens", data=10, batch_size=4, temperature=0)
    learner.learn(25)
    turn = learner.data[0].turns[0]
    assert learner.act(turn.observation) in turn.actions


def test_gae_by_hand():
    found = losses.advantages(np.array([1.0, 2.0]), np.array([0.5, 1.0]), 4.0, 0.5)
    assert found == pytest.approx([1 + 0.5 * 0.95 * 3, 3])


@pytest.mark.parametrize(
    ("env", "algo", "mode"),
    [(Corridor, "ilql", "tokens"), (Corridor, "ppo", "frozen"), (Bits, "rlhf", "tokens")],
)
def test_a_resumed_run_is_the_same_run(build, tmp_path, env, algo, mode):
    whole, first, second = (build(env, algo, mode) for _ in range(3))
    whole.learn(64)
    first.learn(32, checkpoint=tmp_path)
    second.learn(64, checkpoint=tmp_path)
    weights = (each._method.state_dict().values() for each in (whole, second))
    assert all(torch.equal(a, b) for a, b in zip(*weights, strict=True))
    with pytest.raises(InputError, match=r"gamma is 0\.9, not 0\.5"):
        build(env, algo, mode, gamma=0.5).learn(64, checkpoint=tmp_path)


def test_a_damaged_checkpoint_is_refused_and_kept(build, tmp_path):
    (tmp_path / "checkpoint.pt").write_text("notes")
    with pytest.raises(InputError, match="no checkpoint"):
        build(Corridor, "bc").learn(1, checkpoint=tmp_path)
    assert (tmp_path / "checkpoint.pt").read_text() == "notes"


@each_mode
def test_a_users_file_needs_no_lists_of_actions(build, tmp_path, mode):
    write_data(tmp_path / "own.jsonl", [Episode([Turn("a", "go"), Turn("b", "wait")])])
    learner = build(Corridor, "bc", mode, data=tmp_path / "own.jsonl", temperature=0)
    learner.learn(150)
    assert [learner.act("a"), learner.act("b")] == ["go", "wait"]


def test_shaping_lets_ppo_start_alone_and_the_return_stays_the_tasks():
    learner = Learner("llmguide/TextNav-v0", "ppo", planner="search", pretrain=0, online_rate=1)
    learner.learn(256)
    found = learner.evaluate(20)
    assert found["return"] == found["success"] > 0.9
    assert learner.planning.episodes == 256


def test_the_prompted_baseline():
    assert Learner(Corridor, "prompted", model=Liking("go")).evaluate(2)["score"] == 100
    mute = Learner(Corridor, "prompted", model=Scripted("Hmm."))
    with pytest.warns(UserWarning, match="held no answer"):
        assert mute.evaluate(1)["score"] == 0
    assert (mute.account.unreadable, mute.account.unanswered) == (1, 30)
    assert Learner(Corridor, "prompted").act("a", ["go", "wait"]) in ("go", "wait")


@each_mode
@pytest.mark.parametrize("algo", ["ilql", "ppo", "mtpo_tau"])
def test_on_a_gpu(gpu, build, tmp_path, algo, mode):
    rate = 0.2 if (algo, mode) == ("ppo", "tokens") else 1  # As in the tests on the CPU.
    learner = build(Corridor, algo, mode, device=gpu, online_rate=rate)
    learner.learn(160, checkpoint=tmp_path)
    on_cpu = build(Corridor, algo, mode, device="cpu", online_rate=rate)
    on_cpu.load(tmp_path)
    assert min(learner.evaluate()["return"], on_cpu.evaluate()["return"]) > -4.5


@pytest.mark.parametrize(
    ("env", "algo", "options", "message"),
    [
        ("CartPole-v1", "bc", {}, "not a text task"),
        (Corridor, "iql", {}, "ilql"),
        (Corridor, "bc", {"gama": 1}, "gamma"),
        (Corridor, "bc", {"model": "openai:any"}, "needs a model's weights"),
        (Corridor, "bc", {"planner": "search"}, 'data="plans"'),
        (Corridor, "bc", {"data": "plans"}, "needs a planner"),
        (Corridor, "bc", {"data": "no-such.jsonl"}, "cannot be read"),
        (Corridor, "bc", {"data": []}, "data must be"),
        (Bits, "ppo", {}, "has no reward"),
        (Bits, "mtpo", {"rollouts": 3}, "even number"),
    ],
)
def test_bad_input_names_its_fix(env, algo, options, message):
    with pytest.raises(InputError, match=message):
        Learner(env, algo, **options)


def test_a_task_that_lists_nothing_says_what_it_needs():
    class Mute(Corridor):
        def reset(self, *, seed=None, options=None):
            return super().reset(seed=seed)[0], {}

    with pytest.raises(InputError, match="pass data="):
        generate(Mute)


def test_sb3_training_points_a_text_task_to_its_learner():
    with pytest.raises(InputError, match=r"Text actions.*llmguide\.text\.Learner"):
        train("llmguide/Maze-v0", planner="search", steps=100)
