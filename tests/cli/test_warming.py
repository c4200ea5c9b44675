import subprocess

import numba
import pytest

import nonmarkov as nm
from nonmarkov.cli import warming


@pytest.fixture
def helpers(monkeypatch):
    started = []

    class Noted(subprocess.Popen):
        def __init__(self, *given, **named):
            super().__init__(*given, **named)
            started.append(self)

    monkeypatch.setattr(warming.subprocess, "Popen", Noted)
    monkeypatch.setattr(warming.os, "cpu_count", lambda: 2)
    return started


def compile_something():
    numba.njit(lambda: 0)()


def test_one_helper_starts_at_the_first_compilation_and_succeeds(helpers):
    with warming.compiling_ahead(nm.load("tiger")):
        assert not helpers
        compile_something()
        compile_something()
        assert [helper.wait() for helper in helpers] == [0]


def test_a_helper_ends_with_the_command(helpers, monkeypatch):
    monkeypatch.setattr(warming, "_LATER_WORK", "import time; time.sleep(60)")
    with warming.compiling_ahead(nm.load("tiger")):
        compile_something()
    assert helpers[0].returncode not in (None, 0)
