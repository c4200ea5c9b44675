import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def corpus():
    """The folder of public test data. Tests that ask for it are skipped without it."""
    folder = os.environ.get("NONMARKOV_CORPUS")
    if not folder:
        pytest.skip("NONMARKOV_CORPUS is not set")
    return Path(folder)
