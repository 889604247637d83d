"""Thoughts, cut-off replies and run-on replies, for each reader of replies."""

from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmguide import ModelError, make, make_planner
from llmguide.abstractions import FromModel
from llmguide.abstractions.graph.operators import RecordedPlay
from llmguide.core import Completion
from llmguide.models.answers import answer_in, first_line
from llmguide.roles import ELLM
from llmguide.roles.answers import option_in
from tests.support.fakes import Scripted
from tests.support.levels import DOORKEY, KEY_PLAN, grounded

THOUGHTS = [
    "<think>{}</think>{}",
    "{}\n</think>\n\n{}",
    "<THINKING>\r\n{}\r\n</THINKING>\r\n{}",
    "Let me see.\n<think>{0}</think><think>{0}</reason>{0}</think>{1}",
    "<seed:think>{}</seed:think>{}<seed:eos>",
    "[THINK]{}[/THINK]{}",
    "{}[/THINK]{}",
    "◁think▷{}◁/think▷{}",
    "<|channel>thought\n{}<channel|>{}<turn|>",
    "thought\n{}<channel|>{}",
    "<|channel|>analysis<|message|>{}<|end|><|start|>assistant<|channel|>final<|message|>{}<|return|>",
    "{}<|end|><|start|>assistant<|channel|>final<|message|>{}",
    "analysisWe see. {}assistantfinal{}",
    "<|think|>{}<|end|><|begin|>assistant<|content|>{}",
    "<|START_THINKING|>{}<|END_THINKING|><|START_RESPONSE|>{}<|END_RESPONSE|>",
    "<|begin_of_thought|>{}<|end_of_thought|><|begin_of_solution|>{}<|end_of_solution|>",
    "<|inner_prefix|>{}<|inner_suffix|>{}",
    "<unused94>thought\n{}<unused95>{}",
    "Here are my reasoning steps:\n{}\n[BEGIN FINAL RESPONSE]\n{}\n[END FINAL RESPONSE]",
    "Here is my thought process:\n{}\nHere is my response:\n{}",
    "Thinking...\n{}\n...done thinking.\n\n{}",
    '<details type="reasoning" done="true">{}</details>{}',
    "<scratchpad>{}</scratchpad><answer>{}</answer>",
    "<think>It goes in <answer> tags.\nUser: wants it.\n{}</think><answer>{}</answer>",
    "It goes in <answer></answer> tags.\nUser: wants it.\n{}</think>{}",
    "```thinking\n{}\n```\n{}",
    "Thought: {}\nAnswer: {}",
    "**Reasoning:**\n\n{}\n\n**Final answer:**\n{}",
    "## Thinking\n\n{}\n\n## Final Response\n\n{}",
]
NEXT_TURNS = [
    "{1}<|im_end|>\n<|im_start|>user\nAgain<|im_end|>\n<|im_start|>assistant\n{0}",
    "<|im_start|>assistant\n{1}<|endoftext|>{0}",
    "{1}<|eot_id|><|start_header_id|>assistant<|end_header_id|>{0}",
    "{1}<end_of_turn>\n<start_of_turn>model\n{0}</think>{0}",
    "{1}</s>[INST]Again[/INST]{0}",
    "{1}<｜end▁of▁sentence｜>{0}",  # noqa: RUF001
    "{1}\n\nUser: Again\n\nAssistant: {0}",
    "Assistant: {1}\n### Human: Again\n{0}",
    "{0}</think>{1}\nUser: Again\nAssistant: {0}</think>{0}",
]
RUN_ONS = [
    "{1}\n\nAlternatively:\n{0}",
    "<answer>{1}</answer><answer>{0}</answer>",
    "<think>Hm</think>{1}\n<think>Hm</think>\nAnother way:\n{0}",
    "{1}\n\nExplanation:\n{0}",
]
OPERATOR = "press | needs: nothing | makes: {}"


@cache
def door_key():
    return grounded(DOORKEY)[1]


def planned(reply):
    result = make_planner(Scripted(reply), strategy="unchecked").plan(door_key())
    return result.plan.steps


def draft(reply):
    class Unplayed(FromModel):
        def record(self, env, seed):
            play = RecordedPlay()
            for fact in ("lit", "broken"):
                play.changes[frozenset(), frozenset([fact])] += 1
            play.steps[frozenset()] += 2
            return play

    facts = {"lit": bool, "broken": bool}
    route = Unplayed("A lamp.", facts, "lit", model=Scripted(reply), rounds=1)
    return route.draft(None)


def drafted(reply):
    return [str(each) for each in draft(reply).operators]


def suggested(reply):
    return ELLM(model=Scripted(reply), embedder=list).suggest("A cow.")


READERS = {
    "plan": (
        planned,
        "1. go to the goal\n2. open the door",
        "1. pick up the key\n2. open the door\n3. go to the goal",
        tuple(KEY_PLAN),
    ),
    "option": (lambda reply: option_in(reply, ("yes", "no")), "No.", "Yes", "yes"),
    "line": (first_line, "go south", "go North", "go North"),
    "goals": (suggested, "- eat rock", "- eat cow\n- drink water", ["eat cow", "drink water"]),
    "operators": (drafted, *map(OPERATOR.format, ("broken", "lit")), [OPERATOR.format("lit")]),
}


@pytest.mark.parametrize("reader", READERS)
def test_only_the_first_answer_is_read(reader):
    read, wrong, right, expected = READERS[reader]
    replies = [Completion(form.format(wrong, right)) for form in THOUGHTS + NEXT_TURNS + RUN_ONS]
    replies += [Completion(form.format(wrong, right), cut_off=True) for form in NEXT_TURNS]
    assert [reply for reply in replies if read(reply) != expected] == []


def test_no_part_of_a_reply_that_is_cut_off_in_its_own_turn_is_an_answer():
    for form in THOUGHTS[:10]:
        whole = form.format("No.\nNo.", "Yes.\nIt is").rpartition("It is")[0]
        assert {answer_in(Completion(whole[:end], True)) for end in range(len(whole))} == {None}


@pytest.mark.parametrize("text", ["<think>No.", "[THINK]No.[/THINK]", "Reasoning:\nNo."])
def test_a_thought_alone_is_no_answer(text):
    assert answer_in(Completion(text)) == ""


def test_a_cut_off_plan_or_draft_is_not_read_and_the_cut_is_named():
    reply = Completion(f"1. pick up the key\n{OPERATOR.format('lit')}\nHm", cut_off=True)
    with pytest.raises(ModelError, match=r"cut off at 256 tokens.*reply_tokens"):
        planned(reply)
    found = draft(reply)
    assert (found.operators, "cut off at 256 tokens" in found.objections[0]) == ((), True)


def test_a_failure_counts_the_replies_that_were_cut_off():
    model = Scripted("go to the goal", Completion("\n".join(KEY_PLAN), cut_off=True))
    result = make_planner(model, strategy="repair").plan(grounded(DOORKEY)[1])
    assert (result.plan, "4 of 5 replies were cut off" in result.failure) == (None, True)


def test_a_run_that_allows_unplanned_episodes_counts_a_cut_off_reply_as_one():
    planner = make_planner(Scripted(Completion("move down", cut_off=True)), strategy="unchecked")
    env = make("FrozenLake-v1", planner=planner, max_unplanned=1)
    with pytest.warns(UserWarning, match="cut off"):
        env.reset(seed=0)
    planning = env.get_wrapper_attr("planning")
    assert (planning.unplanned, planning.cost.calls) == (1, 1)


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("yes\n\nThe agent falls.\nIs the objective met? no", "yes"),
        ("Yes, it is.\nThe agent falls.\nIs the objective met?\nAnswer: no", "yes"),
        ("Answer: yes\nAnswer: no", "yes"),
        ("No, wait. It does get there.\nAnswer: yes", "yes"),
        ("The answer is hard to see.\nVerdict: no", "no"),
        ('{"reasoning": "No. Or rather", "answer": "yes"}', "yes"),
    ],
)
def test_the_first_option_that_is_given_counts(text, answer):
    assert option_in(Completion(text), ("yes", "no")) == answer


@given(st.text("ab .,\n1-()"))
def test_plain_text_is_its_own_answer(text):
    assert answer_in(Completion(text)) == text.strip()
