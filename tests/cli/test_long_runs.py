import json
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import nonmarkov as nm
from nonmarkov.report.folder import held_folder
from nonmarkov.results import Result

WALK = """
import os, time
import gymnasium

class Walk(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(5), gymnasium.spaces.Discrete(2)
    steps = 0

    def reset(self, seed=None):
        super().reset(seed=seed)
        self.place = 2
        return self.place, {}

    def step(self, action):
        self.steps += 1
        if self.steps == 10_000:
            open("passed the middle", "w").close()
        if os.path.exists("slow") and self.steps == 12_000:
            time.sleep(1.1)  # A checkpoint falls due.
        if os.path.exists("slow") and self.steps == 19_000:
            open("waiting", "w").close()
            time.sleep(600)
        self.place += 1 if self.np_random.random() < 0.3 + 0.4 * action else -1
        return self.place, float(self.place == 4), self.place in (0, 4), False, {}
"""


def files_in(folder):
    return {
        file.name: (file.read_bytes(), file.stat().st_mtime_ns) for file in Path(folder).iterdir()
    }


def test_a_killed_run_resumes_to_the_same_table(run):
    Path("walk.py").write_text(WALK)
    command = ["learn", "walk.py:Walk", "--steps", "30000", "--json", "--out"]
    whole = json.loads(run(*command, "whole")[1])
    Path("slow").touch()
    # With no floor on the share of time spent saving, the sleep is sure to bring a checkpoint.
    script = (
        "import nonmarkov.learning.resuming as r, nonmarkov.cli as c; r.WORK_A_SAVE = 0; c.main()"
    )
    with subprocess.Popen([sys.executable, "-c", script, *command, "killed"]) as child:
        try:
            while not Path("waiting").exists():
                assert child.poll() is None
                time.sleep(0.02)
            assert "in use by another run" in run(*command, "killed", "--resume")[2]
        finally:
            child.kill()
    for name in ("slow", "passed the middle"):
        Path(name).unlink()
    assert "add --resume" in run(*command, "killed")[2]
    assert "differs in its seed" in run(*command, "killed", "--resume", "--seed", 1)[2]
    assert json.loads(run(*command, "killed", "--resume")[1]) == whole
    assert not Path("passed the middle").exists()
    assert np.array_equal(*(nm.Agent.load(f"{name}/agent.npz").q for name in ("whole", "killed")))
    assert files_in("killed").keys() == files_in("whole").keys()


def test_resuming_starts_an_empty_folder_and_leaves_a_finished_one(run):
    command = ["learn", "tiger", "--steps", 1000, "--out", "out", "--resume"]
    first, files = run(*command, "--json")[1], files_in("out")
    assert set(files) == {"result.json", "report.html", "agent.npz", "agent.pg", "checkpoint.db"}
    assert "nonmarkov learn tiger --steps 1000 --json<" in files["report.html"][0].decode()
    assert run(*command, "--json")[:2] == (0, first)
    assert run(*command)[:2] == (
        0,
        f"That run has finished. Its result is in {Path('out/result.json')}.\n",
    )
    assert "differs in its runs" in run(*command, "--runs", 2)[2]
    assert "not empty" in run(*command[:-1])[2]
    assert files_in("out") == files
    database = sqlite3.connect("out/checkpoint.db")
    assert database.execute("SELECT sum(length(data)) FROM chunks").fetchone()[0] < 2000
    database.close()


def test_the_result_of_ctrl_c_is_replaced_only_by_resuming(run, monkeypatch):
    def interrupted(*arguments, learn=nm.learn, **settings):
        raise nm.Interrupted(learn("tiger", steps=10))

    command = ["learn", "tiger", "--steps", 1000, "--out", "out"]
    with monkeypatch.context() as patch:
        patch.setattr(nm, "learn", interrupted)
        assert run(*command)[0] == 130
    Path("out/.agent.npz.0123abcd.tmp").touch()
    for more, code, steps in (([], 2, 10), (["--resume"], 0, 1000)):
        assert run(*command, *more)[0] == code
        assert json.loads(Path("out/result.json").read_text())["steps"] == steps
    assert not list(Path("out").glob(".*"))


def test_the_loser_of_a_race_for_a_folder_is_refused(run):
    with held_folder(Path("out"), False, {}):
        assert "in use by another run" in run("plan", "tiger", "--out", "out")[2]


def test_resuming_touches_no_folder_of_other_files(run):
    Path("result.json").write_text("mine")
    assert "not empty" in run("plan", "tiger", "--out", ".", "--resume")[2]
    assert "needs --out" in run("plan", "tiger", "--resume")[2]
    assert list(files_in(".")) == ["result.json"]


def test_bad_input_leaves_the_folder_free(run):
    assert run("learn", "tiger", "--state", "lag(", "--out", "out")[0] == 2
    assert not files_in("out")


def test_a_page_that_cannot_be_drawn_loses_nothing_else(run, monkeypatch):
    monkeypatch.setattr(Result, "report", lambda self, path: 1 / 0)
    code, _, errors = run("learn", "tiger", "--steps", 100, "--out", "out")
    assert (code, "report.html could not be drawn" in errors) == (0, True)
    assert {"result.json", "agent.npz"} <= set(files_in("out"))


def test_learn_takes_a_mode_and_a_base(run):
    result = json.loads(run(*["learn", "random-mdp", "--steps", "999", "--base", "2", "--json"])[1])
    assert result["mode"] == "exact"
    assert "no digits" in run("learn", "tiger", "--mode", "flat", "--base", 2)[2]
    assert "continuous" in run("learn", "tiger", "--precision", 0.1)[2]


@pytest.mark.parametrize("json_option", [[], ["--json"]])
def test_sweep(run, json_option):
    grid = ["--state", "obs", "--state", "obs,action", "--seeds", 2, "--set", "steps=1e2,2e2"]
    code, text, errors = run("sweep", "tiger", "\x1b[2J", *grid, "--out", "out", *json_option)
    table = nm.sweep("tiger", ["obs", "obs,action"], 2, steps=[1e2, 2e2])
    assert pl.read_parquet("out/results.parquet").head(8).equals(table)
    assert (code, "8 of 16 cells failed" in errors, "\x1b" in text + errors) == (1, True, False)
    if json_option:
        assert json.loads(text)["rows"][:8] == table.to_dicts()
    else:
        assert text.splitlines()[1].split()[:4] == ["tiger", "obs", "100", "0"]
    assert "Did you mean 'steps'" in run("sweep", "tiger", "--set", "step=1")[2]
    assert run("sweep", "tiger", "--set", "out=1")[0] == 2


def test_a_log_gets_its_tables_and_can_be_swept(run):
    rng = np.random.default_rng(0)
    seen, done = rng.integers(2, size=(2, 600))
    columns = {"user": np.arange(600) // 5, "seen": seen, "action": done, "reward": seen == done}
    pl.DataFrame(columns).cast(pl.Int64).write_csv("log.csv")
    command = ["learn", "log.csv", "--episode", "user", "--out", "out", "--resume"]
    assert run(*command)[0] == 0
    assert {"states.csv", "annotated.csv", "report.html"} <= set(files_in("out"))
    assert "has finished" in run(*command)[1]
    Path("out/result.json").unlink()  # as if killed before its last file
    assert run(*command)[0] == 0
    sweep = ["sweep", "log.csv", "--episode", "user", "--gamma", 0, "--json"]
    first, again = (json.loads(run(*sweep)[1])["rows"] for _ in range(2))
    assert first == again
    assert (first[0]["error"], first[0]["result_gamma"]) == (None, 0)
