import json
from importlib.metadata import version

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
