import pytest


@pytest.fixture(autouse=True)
def cache_file(tmp_path, monkeypatch):
    """Each test has a cache of its own, and no server or key from the caller's environment."""
    monkeypatch.setenv("LLMGUIDE_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    return tmp_path / "cache" / "replies.sqlite"


@pytest.fixture
def tiny_folder(tmp_path):
    """A random two-layer Llama with a context of 64 characters and no chat template."""
    from tests.models.helpers import save_tiny_model

    return save_tiny_model(tmp_path / "tiny")
