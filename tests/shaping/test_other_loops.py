import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "other-loops.md"


def test_the_manuals_loop_learns_and_logs_the_tasks_returns(capsys):
    """Random play reaches this lake's goal in fewer than 1 episode in 100."""
    exec(re.search(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.S)[1], names := {})
    assert capsys.readouterr().out.strip()
    returns = [*names["envs"].return_queue]
    assert {*returns} <= {0, 1}
    assert sum(returns) >= 90
