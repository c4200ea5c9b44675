import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session", autouse=True)
def own_checkpoint_key(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session")
def corpus():
    """The folder of public test data. Tests that ask for it are skipped without it."""
    folder = os.environ.get("NONMARKOV_CORPUS")
    if not folder:
        pytest.skip("NONMARKOV_CORPUS is not set")
    return Path(folder)
