import os

import pytest
from hypothesis import settings

pytest_plugins = ["tests.support.gpu", "tests.support.llama", "tests.support.mock_server"]

# Test workers share the cores, and so do the programs that they start.
os.environ.setdefault("OMP_NUM_THREADS", "1")

# Ray reads these as it is imported. The second keeps it on loopback.
os.environ["RAY_USAGE_STATS_ENABLED"] = os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# Workers take whole files, in this order, and then the rest. The long ones come first, so that no
# worker is left alone at the end. While the notebooks compile the kernels, the next few need none.
FIRST = (
    "test_notebooks",
    "text/",
    "models/",
    "planners/",
    "studies/",
    "test_install",
    "test_docs",
    "training/",
    "roles/",
    "cli/",
    "abstractions/",
    "shaping/",
)


def pytest_collection_modifyitems(items):
    def place(item):
        starts = [item.nodeid.startswith(f"tests/{start}") for start in FIRST]
        return [*starts, True].index(True)

    items.sort(key=place)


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


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """The spec of one that is wider, has room for a prompt, and starts as models do."""
    from tests.models.helpers import save_tiny_model

    shape = {"hidden_size": 64, "intermediate_size": 128, "head_dim": 16}
    more = {"max_position_embeddings": 2048, "initializer_range": 0.1}
    return f"hf:{save_tiny_model(tmp_path_factory.mktemp('tiny'), **shape, **more)}"
