"""`python -m benchmarks.gpu`. Its `--rehearse` is the test of the rest, and takes minutes."""

import pytest
import torch

from benchmarks import gpu as command


def test_it_refuses_a_machine_with_no_gpu_and_writes_nothing(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(SystemExit, match="2"):
        command.main(["--results", str(tmp_path / "figures.json")])
    assert "There is no GPU" in capsys.readouterr().err
    assert not (tmp_path / "figures.json").exists()


def test_it_replaces_no_file(tmp_path, capsys):
    (file := tmp_path / "figures.json").write_text("Mine.")
    with pytest.raises(SystemExit, match="2"):
        command.main(["--rehearse", "--results", str(file)])
    assert "must be a new file" in capsys.readouterr().err
    assert file.read_text() == "Mine."


def test_a_rehearsed_measurement_has_no_figure():
    assert command.measure(command.Case("mlp", "cpu", True, seeds=2), rehearse=True) == {}
