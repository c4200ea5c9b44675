"""Every code block of the README and the manual runs, top to bottom, in an empty folder."""

import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r'^```(\w*)(?: title="(.*?)")?\n(.*?)^```', re.M | re.S)
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
NEEDS_THE_CHECKOUT = ("make ", "pip install ")


def blocks(page):
    return BLOCK.findall(page.read_text(encoding="utf-8"))


def run_in_shell(commands):
    """What needs the checkout cannot run inside the tests, so the CI scripts have to run it."""
    pipeline = "".join(file.read_text(encoding="utf-8") for file in ROOT.glob(".ci/*"))
    for command in commands:
        if command.startswith(NEEDS_THE_CHECKOUT):
            assert command.split("#")[0].strip() in pipeline
    script = "\n".join(line for line in commands if not line.startswith(NEEDS_THE_CHECKOUT))
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    subprocess.run(["bash", "-ec", script], check=True, env={**os.environ, "PATH": path})


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.stem)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    names = {"__name__": "__main__"}
    for language, file, code in blocks(page):
        if file:
            Path(file).write_text(code, encoding="utf-8")
        elif language == "python":
            exec(compile(code, str(page), "exec"), names)
        elif language == "sh":
            run_in_shell(code.splitlines())
        elif language == "console":
            run_in_shell(re.findall(r"^\$ (.*)", code, re.M))
        else:
            assert language == "text", f"a block of {language!r} would never run"


def test_the_manual_builds_with_every_page_and_link(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    subprocess.run(command, check=True, cwd=ROOT)
    assert "--seconds" in (tmp_path / "cli.html").read_text(encoding="utf-8")


def test_the_reference_has_every_public_name():
    import nonmarkov as nm

    reference = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert set(nm.__all__) <= set(re.findall(r"^::: nonmarkov\.(\w+)$", reference, re.M))


def test_the_theory_page_points_at_code_and_tests_that_exist():
    text = (ROOT / "docs/theory.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\|.*\|(.*)\| `(\S+\.py)`(.*)\|$", text, re.M)
    assert len(rows) > 20
    for code, file, tests in rows:
        for path in re.findall(r"`(.*?)`", code):
            assert (ROOT / "src/nonmarkov" / path).exists()
        source = (ROOT / "tests" / file).read_text(encoding="utf-8")
        for test in re.findall(r"`(.*?)`", tests):
            assert f"def {test}(" in source
