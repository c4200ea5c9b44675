import html
import json
import re
import shlex
from importlib.metadata import version
from pathlib import Path

import pytest

import nonmarkov as nm


def test_every_listed_problem_loads_with_its_listed_settings(run):
    text, problems = run("list")[1], json.loads(run("list", "--json")[1])["problems"]
    assert {"tiger", "t-maze", "keys"} <= {each["name"] for each in problems}
    for each in problems:
        settings = ",".join(f"{key}={value}" for key, value in each["settings"].items())
        assert isinstance(nm.load(f"{each['name']}:{settings}"), nm.Model) == each["has_tables"]
        assert all(part and part in text for part in (each["name"], each["summary"], settings))


def test_version(run):
    assert run("--version")[:2] == (0, f"nonmarkov {version('nonmarkov')}\n")


@pytest.mark.parametrize(
    ("arguments", "meant"),
    [("solv tiger", "solve"), ("solve t-maz:50", "t-maze"), ("plan t-maze:lenth=5", "length")],
)
def test_did_you_mean(run, arguments, meant):
    code, _, errors = run(*arguments.split())
    assert code == 2
    assert f"Did you mean {meant!r}?" in errors


@pytest.mark.parametrize("out", [["--out", "my folder"], ["--out=my folder"]])
def test_the_pages_command_runs_as_it_stands(run, out):
    first = run("learn", "tiger", *out, "--state", "obs, lag(obs, 1)", "--steps", 99, "--json")
    page = Path("my folder/report.html").read_text(encoding="utf-8")
    (command,) = re.findall(r"<pre>nonmarkov (.*)</pre>", page)
    assert run(*shlex.split(html.unescape(command)))[:2] == first[:2]
