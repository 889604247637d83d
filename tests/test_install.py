"""The package as users get it, run away from the checkout. Dependencies come from this env."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
LINKED = ("abstractions", "critics", "shaping")
QUICKLY = ("--no-deps", "--no-compile")


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(source, target):
    call(sys.executable, "-m", "pip", "install", *QUICKLY, "--target", target, source)
    paths = (path.relative_to(target) for path in (target / "llmguide").rglob("*"))
    return {path for path in paths if "__pycache__" not in path.parts}


def lend_kernels(package):
    """Those that the checkout has compiled from the same files, which would take a minute again."""
    for source in package.rglob("*.py"):
        original = ROOT / "llmguide" / source.relative_to(package)
        shutil.copystat(original, source)
        for compiled in original.parent.glob(f"__pycache__/{source.stem}.*.nb[ic]"):
            (source.parent / "__pycache__").mkdir(exist_ok=True)
            shutil.copy(compiled, source.parent / "__pycache__")


def test_the_demo_runs_from_a_wheel_and_a_git_url_gives_the_same_files(tmp_path):
    source = tmp_path / "source"
    for name in ("llmguide", *LINKED):
        shutil.copytree(ROOT / name, source / name, True, shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Copy"]):
        call(*git, *arguments)
    from_git = install(f"git+{source.as_uri()}", tmp_path / "from-git")

    for name in LINKED:  # A checkout on Windows has no links.
        (source / "llmguide" / name).unlink()
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path / "dist", source)
    site = tmp_path / "site"
    assert install(next((tmp_path / "dist").glob("*.whl")), site) == from_git
    assert not any((site / name).exists() for name in (*LINKED, "tests", "benchmarks"))

    lend_kernels(site / "llmguide")
    away = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": str(site)}}
    where = call(sys.executable, "-c", "import llmguide.shaping as s; print(s.__file__)", **away)
    assert str(site) in where
    out = call(site / "bin" / "llmguide", "demo", "--seeds", 1, "--steps", 2000, **away)
    assert "Source: model" in out
    assert (tmp_path / "llmguide-demo" / "agent.gif").exists()
