import sys

import pytest

from nonmarkov.cli import main


@pytest.fixture
def run(capsys, monkeypatch, tmp_path, tmp_path_factory):
    """Runs the command in an empty folder, and gives its exit code, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp()))

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["nonmarkov", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return command
