import pytest

import llmguide
from llmguide import InputError
from llmguide.studies.spec import load
from llmguide.studies.tables import roles_table
from tests.models.helpers import python
from tests.studies.support import curves
from tests.support.workers import in_this_process

OWN = "tests.roles.support"
WORDS = {"caption": f"{OWN}:caption", "event": f"{OWN}:event"}
STUDY = {"envs": [f"{OWN}:Farm"], "seeds": 1, "steps": 1024, "evaluations": 1, "eval_episodes": 8}


@pytest.mark.filterwarnings("ignore:A reply of")
@in_this_process()
def test_roles_are_arms_with_their_costs_and_replay_offline(tmp_path, mock_server, tiny_model):
    mock_server.script(lambda body: "Hmm" if "mill" in body["messages"][-1]["content"] else "No")
    judge = {"name": "Judge", "objective": "<b>Hurry</b>", "model": "openai:any", **WORDS}
    arms = {
        "plain": {"planner": "none"},
        "judged": {"role": {**judge, "cache": False}},
        "goals": {"role": {"name": "ellm", "oracle": f"{OWN}:goals", **WORDS}},
        "memory": {"role": {"name": "helm", "model": tiny_model}},
    }
    first, second = tmp_path / "first", tmp_path / "second"
    summary = llmguide.study({**STUDY, "arms": arms}, first, workers=1)
    assert summary.problems == []
    asked = len(mock_server.requests)
    rows = {row[2]: row for row in roles_table(summary)[1:]}
    assert [*rows][::3] == ["plain", "memory"]
    assert rows["goals (not policy-invariant)"][4:6] == ["oracle", "0"]
    source, requests, _, unreadable = rows["judged (not policy-invariant)"][4:]
    assert (source, requests) == ("openai:any", str(asked))
    assert 0 < int(unreadable.split()[0]) < asked
    assert all(max(g.curves("return")[0][1]) <= 1 for g in summary.groups.values())
    assert "<b>Hurry" not in (first / "report.html").read_text("utf-8")

    again = llmguide.study({**STUDY, "arms": arms}, second, workers=1, replay=first)
    assert (again.problems, len(mock_server.requests)) == ([], asked)
    assert curves(second) == curves(first)


@pytest.mark.parametrize(
    ("arm", "message"),
    [
        ({"role": "elm"}, "arms.a: .*ellm"),
        ({"role": "ellm"}, "no words for Farm"),
        ({"role": {"name": "ellm", "cont": 2}}, "count"),
        ({"role": {"name": "judge"}}, "needs the key objective"),
        ({"role": {"name": "ellm", "caption": f"{OWN}:PLACES"}}, "must name a function"),
        ({"role": {"name": "helm", "model": "openai:any"}}, "needs a model's weights"),
        ({"role": {"name": "helm", "window": 0}}, "window"),
        ({"role": {"name": "helm", "pretrained": "no"}}, "true or false"),
        ({"role": "helm", "planner": "openai:any"}, "no model as its planner"),
    ],
)
def test_a_mistake_in_a_role_is_found_before_any_run(arm, message):
    with pytest.raises(InputError, match=message):
        load({**STUDY, "arms": {"a": arm}})


def test_the_core_does_not_load_the_roles():
    code = "import llmguide, sys; llmguide.wrap; print([m for m in sys.modules if 'e.roles' in m])"
    assert python(code).stdout.strip() == "[]"
    assert not {"roles", "ELLM", "Judge"} & {*llmguide.__all__}
