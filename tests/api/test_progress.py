import io
import sys
import time

import pytest

from nonmarkov.progress import Deadline, bar, countdown


class Screen(io.StringIO):
    def isatty(self):
        return True

    def comes_to_show(self, text):
        for _ in range(400):
            if text in self.getvalue():
                return True
            time.sleep(0.05)
        return False


@pytest.fixture
def screen(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    return Screen()


def test_a_countdown_gives_way_to_the_outermost_bar_and_comes_back(screen, monkeypatch):
    monkeypatch.setattr(sys, "stderr", screen)
    with countdown(Deadline(1000)):
        assert screen.comes_to_show("s left to search")
        with bar("[/bold] outer", 10) as show, bar("inner", 10) as hidden:
            show(4)
            hidden(9)
            assert screen.comes_to_show("40%")
        shown = screen.getvalue()
        screen.seek(screen.truncate(0))
        assert screen.comes_to_show("Working for")
    assert "[/bold] outer" in shown
    assert "inner" not in shown


def test_nothing_shows_off_a_terminal(capsys):
    with countdown(Deadline(1)), bar("Learning", 10) as show:
        show(5)
    assert capsys.readouterr() == ("", "")
