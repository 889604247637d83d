import pytest

import llmguide
from tests.studies.support import TINY


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """The folder of `TINY`, run in the local pool. Copy it before changing it."""
    folder = tmp_path_factory.mktemp("finished")
    assert not llmguide.study(TINY, folder, workers=2).problems
    return folder
