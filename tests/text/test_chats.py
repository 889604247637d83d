"""Logs in the usual chat format."""

import json

import pytest

from llmguide import InputError
from llmguide.text import History, data, generate, read_data
from llmguide.text.episodes import Episode, Turn
from tests.text.support import Corridor

SYSTEM = {"role": "system", "content": "Be brief.\nBe kind."}
USER, SAID = {"role": "user", "content": "Hi."}, {"role": "assistant", "content": "Yes?"}


def test_a_file_and_a_list_give_the_same_turns(tmp_path):
    parts = [{"type": "text", "text": "It is"}, {"type": "text", "text": "broken."}]
    messages = [
        SYSTEM,
        {**USER, "reward": None, "name": "Ann"},
        {**SAID, "reward": -0.5},
        {"Role": "USER", "Content": parts},
        {"role": "assistant", "content": "Hm.", "weight": 0},
        {"role": "assistant", "content": "Restart it."},
        {"role": "user", "content": "Thanks."},
    ]
    chats = [{"id": 7, "Messages": messages, "reward": 2, "success": True}, {"messages": [SAID]}]
    (file := tmp_path / "logs").write_bytes(
        "\r\n\r\n".join(map(json.dumps, chats)).encode("utf-8-sig")
    )
    first = "System: Be brief.\nSystem: Be kind.\nHi."
    second = f"{first}\n> Yes?\nIt is\nbroken.\n> Hm."
    turns = [Turn(first, "Yes?", -0.5), Turn(second, "Restart it.", 2)]
    wanted = [
        Episode(turns, f"{second}\n> Restart it.\nThanks.", True, True),
        Episode([Turn("", "Yes?")], "> Yes?"),
    ]
    assert read_data(file) == read_data(chats) == read_data(iter(chats)) == wanted


def test_a_chat_reads_as_the_same_episode_of_a_task_with_history():
    (played,) = generate(lambda: History(Corridor(), 100), 1)
    messages = []
    for turn in played.turns:
        messages.append({"role": "user", "content": turn.observation[-1]})
        messages.append({"role": "assistant", "content": turn.action, "reward": turn.reward})
    (read,) = read_data([{"messages": messages}])
    assert [turn[:3] for turn in read.turns] == [turn[:3] for turn in played.turns]


@pytest.mark.parametrize(
    ("chat", "message"),
    [
        ({"messages": "Hi."}, "messages must be a list"),
        ({"messages": []}, "messages must be a list"),
        ({"messages": [USER]}, "No message is the assistant's"),
        ({"messages": [USER, "Yes?"]}, "Message 2: It must be an object"),
        ({"messages": [{"from": "human", "value": "Hi."}]}, 'Message 1: It has no "role"'),
        ({"messages": [{**SAID, "role": "asistant"}]}, "Did you mean 'assistant'"),
        ({"messages": [{**SAID, "content": 3}]}, "content must be a text"),
        ({"messages": [{**USER, "content": [{"type": "image_url"}]}, SAID]}, "text parts"),
        ({"messages": [{**SAID, "content": None, "tool_calls": [{}]}]}, "calls a tool"),
        ({"messages": [SAID, {**USER, "reward": 1}]}, "Message 2 has a reward"),
        ({"messages": [{**SAID, "reward": "good"}]}, "reward must be a number"),
        ({"messages": [SAID], "reward": None}, "reward is null"),
        ({"messages": [SAID], "rewards": [1]}, "Did you mean 'reward'"),
        ({"messages": [{**SAID, "rewrad": 1}]}, "Did you mean 'reward'"),
        ({"messages": [{**USER, "content": "a" * 100_000}, SAID]}, "100,000 characters"),
        ({"message": [SAID]}, "Did you mean 'messages'"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_bad_chat_is_named_by_its_place(tmp_path, chat, message):
    chats = [{"messages": [USER, SAID]}, chat]
    (tmp_path / "logs").write_text("\n".join(map(json.dumps, chats)))
    for source, place in ((tmp_path / "logs", "line 2"), (chats, "Episode 1 of the data")):
        with pytest.raises(InputError, match=f"{place}: .*{message}"):
            read_data(source)


def test_what_all_the_turns_read_has_a_limit(monkeypatch):
    monkeypatch.setattr(data, "MAX_READ", 100)
    with pytest.raises(InputError, match="over 100 characters"):
        read_data([{"messages": [USER, SAID] * 10}])
