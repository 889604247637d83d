import os

import pytest
from hypothesis import settings

pytest_plugins = ["tests.support.llama", "tests.support.mock_server"]

# Test workers share the cores, and so do the programs that they start.
os.environ.setdefault("OMP_NUM_THREADS", "1")

# Ray reads these as it is imported. The second keeps it on loopback.
os.environ["RAY_USAGE_STATS_ENABLED"] = os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def cache_file(tmp_path, monkeypatch):
    """Each test has a cache of its own, and no server or key from the caller's environment."""
    monkeypatch.setenv("LLMGUIDE_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    return tmp_path / "cache" / "replies.sqlite"
