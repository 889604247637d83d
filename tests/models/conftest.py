import pytest


@pytest.fixture
def tiny_folder(tmp_path):
    """A random two-layer Llama with a context of 64 characters and no chat template."""
    from tests.models.helpers import save_tiny_model

    return save_tiny_model(tmp_path / "tiny")
