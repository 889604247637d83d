import sys

import pytest

from llmguide.cli import main


@pytest.fixture
def run(capfd, monkeypatch, tmp_path):
    """Runs a command here, and gives its exit code, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["llmguide", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code, *capfd.readouterr()

    return run
