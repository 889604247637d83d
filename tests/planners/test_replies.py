import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmguide.core import Completion
from llmguide.models.answers import answer_in
from llmguide.planners.replies import MAX_STEPS, read_plan
from tests.support.levels import DOORKEY, KEY_PLAN, grounded

PICK, OPEN, GO = KEY_PLAN


def read(text, name=DOORKEY, cut_off=False):
    _, problem = grounded(name)
    return read_plan(problem, problem.initial, answer_in(Completion(text, cut_off)) or "")


@pytest.mark.parametrize(
    "text",
    [
        "pick up the yellow key\nopen the yellow door\ngo to the goal",
        "\ufeff1. Pick up the yellow key.\r\n\r\n2) OPEN THE YELLOW DOOR\r\n3: Go to the goal\r\n",
        "Sure! To reach the goal:\n- **Grab the key**\n- Unlock the door\n- Walk to the goal\nGo!",
        "First, pick up the key, then use it to open the door and finally move to the green goal.",
        "We must open the door.\n```text\npickup(key)\nopen(door)\ngoto(goal)\n```\nGet the goal!",
        '```json\n["pick_up_yellow_key", "open_yellow_door", "go_to_goal"]\n```',
        "<think>Maybe go to the goal? No: open the door.</think>\n" + " -> ".join(KEY_PLAN),
        "maybe drop the key</think>" + "; ".join(KEY_PLAN),
        "Step 1: Take the key\nStep 2: Open the door with the key\nStep 3: Reach the goal",
        "I can't go to the goal yet, so pick up the key. Open the door. Go to the goal.",
        "The mission says to go to the goal. Plan: pick up the key, open the door, go to the goal",
        "1. Pick up the key to open the door\n2. Open the door\n3. Go to the goal",
    ],
)
def test_plans_as_models_write_them(text):
    assert read(text) == list(KEY_PLAN)


@pytest.mark.parametrize(
    "text", ["", "banana", "<think>pick up the key", "Do not open the door.", "__import__('os')"]
)
def test_replies_that_name_no_step(text):
    assert read(text) == []


def test_wrong_steps_are_kept_for_the_critic():
    assert read("pick up the blue key\ngo to the goal") == ["pick up the blue key", GO]


def test_a_cut_off_reply_is_not_read():
    assert read("1. pick up the key\n2. open the door\n3. drop", cut_off=True) == []
    assert read("pick up the key", cut_off=True) == []


def test_put_and_drop():
    name = "BabyAI-PutNextLocal-v0"
    text = "Get the green ball, drop it, take the green ball, place it beside the green key"
    pick = "pick up the green ball"
    put = "put the green ball next to the green key"
    assert read(text, name) == [pick, "drop the green ball", pick, put]


def test_env_actions():
    problem = grounded(DOORKEY)[1].in_actions()
    text = "Turn LEFT, move_forward, pickup key; open door. Don't turn right."
    expected = ["turn left", "move forward", "pick up", "toggle"]
    assert read_plan(problem, problem.initial, text) == expected


def test_an_endless_reply_is_bounded():
    assert len(read("open the door\n" * 100_000)) == MAX_STEPS


@given(st.lists(st.sampled_from([*KEY_PLAN, "```", "<think>", "1.", ":", "\n", "put", "ß"])))
def test_any_jumble_reads_as_phrases(parts):
    assert all(isinstance(step, str) and step for step in read(" ".join(parts)))
