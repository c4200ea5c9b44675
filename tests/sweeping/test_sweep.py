import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium
import numpy as np
import polars as pl
import pytest

import nonmarkov as nm
from nonmarkov.sweeping import executing, working

GRID = {"states": ["obs", "obs, action"], "seeds": 2, "steps": [1e3, 2e3]}


def coin(chance=0.5):
    rows = [[chance, 1 - chance]] * 2
    return nm.Model.from_arrays([rows, rows], [[0, 1], [2, 0]], 0.5, name="coin")


class Counting(gymnasium.Env):
    """Pays more the longer it has been used, so a cell would notice an earlier one."""

    observation_space = action_space = gymnasium.spaces.Discrete(2)
    used = 0

    def reset(self, seed=None, options=None):
        return 0, {}

    def step(self, action):
        self.used += 1
        return 0, self.used, True, False, {}


@pytest.fixture
def cells_run(monkeypatch):
    jobs, outcome = [], working._outcome
    monkeypatch.setattr(
        working, "_outcome", lambda job, data: jobs.append(job) or outcome(job, data)
    )
    return jobs


def test_rows_are_the_plain_calls_in_grid_order(tmp_path):
    table = nm.sweep(["tiger", coin()], **GRID, out=tmp_path)
    assert table.select("process", "state", "steps", "seed").rows() == [
        (name, state, steps, seed)
        for name in ("tiger", "coin")
        for state in GRID["states"]
        for steps in GRID["steps"]
        for seed in (0, 1)
    ]
    for row in table.iter_rows(named=True):
        process = coin() if row["process"] == "coin" else "tiger"
        plain = nm.learn(process, row["state"], row["steps"], seed=row["seed"])
        assert row["q"] == plain.q.tolist()
        assert row["value"] == nm.evaluate(process, plain.agent).value
        saved = nm.Agent.load(tmp_path / "cells" / f"{row['key']}.npz")
        assert np.array_equal(saved.q, plain.agent.q)
    assert pl.read_parquet(tmp_path / "results.parquet").equals(table)


@pytest.mark.parametrize(
    ("task", "column", "expected"),
    [
        ("plan", "lower", [pytest.approx(1.5), pytest.approx(3)]),
        ("check", "status", ["uniform"] * 2),
        ("discover", "states", [2, 2]),
        ("solve", "value", [pytest.approx(1.5), pytest.approx(3)]),
    ],
)
def test_every_task(task, column, expected, tmp_path):
    table = nm.sweep({"mine": coin()}, task=task, gamma=[0, 0.5], out=tmp_path)
    assert table["error"].to_list() == [None, None]
    assert table[column].to_list() == expected
    assert nm.sweep({"mine": coin()}, task=task, gamma=[0, 0.5], out=tmp_path).equals(table)


def test_a_rerun_does_only_what_is_new_changed_or_damaged(tmp_path, cells_run):
    file, out = tmp_path / "model.pomdp", tmp_path / "out"

    def cells_needed(**changes):
        cells_run.clear()
        table = nm.sweep(file, **{"seeds": 2, "steps": 1000, "out": out} | changes)
        return len(cells_run), table

    nm.write_pomdp(coin(), file)
    count, first = cells_needed()
    assert count == 2
    count, again = cells_needed()
    assert (count, again.equals(first)) == (0, True)
    assert cells_needed(steps=1e3)[0] == 0
    assert cells_needed(seeds=3)[0] == 1
    assert cells_needed(average=True)[0] == 2
    (out / "cells" / f"{first['key'][0]}.parquet").write_bytes(b"PAR1")
    count, again = cells_needed()
    assert (count, again.equals(first)) == (1, True)
    nm.write_pomdp(coin(0.25), file)
    assert cells_needed()[0] == 2


def test_a_table_is_replaced_only_by_one_that_has_its_rows(tmp_path):
    tables = [nm.sweep("tiger", seeds=seeds, steps=10, out=tmp_path) for seeds in (1, 2, [5], [6])]
    files = ("results-1.parquet", "results-2.parquet", "results.parquet")
    assert {file.name for file in tmp_path.glob("*.parquet")} == set(files)
    for table, file in zip(tables[1:], files, strict=True):
        assert pl.read_parquet(tmp_path / file).equals(table)


def test_a_changed_function_is_run_again(tmp_path, cells_run):
    for length, total in ((1, 1), (1, 1), (10, 2)):
        text = f"LENGTH = {length}\ndef state(h): return tuple(h.observations[-LENGTH:])"
        (tmp_path / "maps.py").write_text(text)
        nm.sweep("tiger", f"{tmp_path}/maps.py:state", steps=5, out=tmp_path / "out")
        assert len(cells_run) == total


def test_a_failed_cell_keeps_the_others_and_is_tried_again(tmp_path, cells_run):
    for total in (2, 3):
        table = nm.sweep(["tigr", "tiger"], steps=100, out=tmp_path)
        assert "Did you mean 'tiger'" in table["error"][0]
        assert (table["error"][1], table["result_steps"][1], len(cells_run)) == (None, 100, total)


def test_cells_do_not_share_an_environment():
    env = Counting()
    table = nm.sweep(env, seeds=[4], steps=[50, 60])
    assert table["q"][1].to_list() == nm.learn(Counting(), steps=60, seed=4).q.tolist()
    assert env.used == 0


def test_a_worker_without_the_file_asks_for_the_source(monkeypatch):
    sent = []

    def elsewhere(job, source):
        sent.append(type(source))
        return working.work(job, source.with_name("absent") if isinstance(source, Path) else source)

    monkeypatch.setattr(executing, "work", elsewhere)
    with ThreadPoolExecutor(2) as threads:
        table = nm.sweep(coin(), **GRID, executor=threads)
    assert bytes in sent
    assert table.equals(nm.sweep(coin(), **GRID))


def test_ctrl_c_returns_and_keeps_the_finished_cells(tmp_path, monkeypatch, cells_run):
    def learn(process, state=None, steps=None, seed=0, learn=nm.learn):
        if seed == 2:
            raise nm.Interrupted(None)
        return learn(process, steps=steps, seed=seed)

    with monkeypatch.context() as patch:
        patch.setattr(nm, "learn", learn)
        with pytest.raises(nm.Interrupted) as stop:
            nm.sweep("tiger", seeds=4, steps=100, out=tmp_path)
    assert stop.value.result["seed"].to_list() == [0, 1]
    cells_run.clear()
    nm.sweep("tiger", seeds=4, steps=100, out=tmp_path)
    assert [job.settings["seed"] for job in cells_run] == [2, 3]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"task": "lern"}, "Did you mean 'learn'"),
        ({"step": 5}, "Did you mean 'steps'"),
        ({"steps": []}, "steps must list"),
        ({"seed": 1}, "axis of their own"),
        ({"task": "plan", "states": "obs"}, "takes no states"),
        ({"task": "plan", "seeds": 2}, "takes no seeds"),
        ({"seeds": 1000, "steps": range(1, 1000)}, "999,000 cells"),
        ({"workers": 2, "scheduler": "x"}, "only one"),
        ({"executor": 2}, "Executor"),
        ({"out": Path(__file__).parent}, "holds no sweep"),
    ],
)
def test_bad_input_is_refused_before_any_work(arguments, message, cells_run):
    with pytest.raises(nm.InputError, match=message):
        nm.sweep("tiger", **arguments)
    assert not cells_run


def test_a_scheduler_without_dask_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(nm.InputError, match=r"nonmarkov\[cluster\]"):
        nm.sweep("tiger", scheduler="tcp://127.0.0.1:1")


def test_local_processes_equal_serial_and_outlive_a_crash():
    table = nm.sweep(coin(), ["obs", lambda history: os._exit(1), "action"], steps=500, workers=2)
    assert "BrokenProcessPool" in table["error"][1]
    assert table[[0, 2]].equals(nm.sweep(coin(), ["obs", "action"], steps=500))


def test_a_compiled_simulator_in_digits_reaches_another_process():
    grid = {"processes": nm.sequentialize("keys"), "steps": 500}
    table = nm.sweep(**grid, workers=1)
    assert table["error"].to_list() == [None]
    assert table.equals(nm.sweep(**grid))


def test_dask_equals_serial_though_a_worker_is_killed(tmp_path):
    distributed = pytest.importorskip("distributed")
    holder = tmp_path / "holder"

    def dying(history):
        """The first worker to come here names itself, and waits to be killed."""
        if not holder.exists() and os.getpid() != serial:
            (draft := tmp_path / str(os.getpid())).write_text(str(os.getpid()))
            draft.replace(holder)
            time.sleep(600)
        return history.observations[-1]

    serial = os.getpid()
    grid = {"processes": coin(), "states": ["obs", dying, "action"], "steps": 300}
    expected = nm.sweep(**grid)
    # The scheduler runs in this process, and the workers in processes of their own.
    with distributed.LocalCluster(
        n_workers=0, host="127.0.0.1", scheduler_port=0, dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as cluster:  # fmt: skip
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        command += ["--host=127.0.0.1", "--dashboard-address=127.0.0.1:0", "--no-dashboard"]
        command += ["--no-nanny", "--nthreads=1", f"--local-directory={tmp_path}"]
        workers = {each.pid: each for each in (subprocess.Popen(command) for _ in range(2))}
        with ThreadPoolExecutor(1) as waiter:
            try:
                cluster.wait_for_workers(2, timeout=300)
                sweeping = waiter.submit(nm.sweep, **grid, scheduler=cluster.scheduler_address)
                while not (holder.exists() or sweeping.done()):
                    time.sleep(0.02)
                workers[int(holder.read_text())].kill()
                assert sweeping.result(timeout=300).equals(expected)
            finally:
                for worker in workers.values():
                    worker.kill()
                    worker.wait()
                cluster.close()


def test_an_id_whose_environment_changed_is_run_again(tmp_path, cells_run, monkeypatch):
    for used, total in ((0, 1), (0, 1), (5, 2)):
        spec = gymnasium.envs.registration.EnvSpec("Counting-v0", Counting)
        monkeypatch.setitem(gymnasium.registry, spec.id, spec)
        monkeypatch.setattr(Counting, "used", used)
        nm.sweep(spec.id, steps=5, out=tmp_path)
        assert len(cells_run) == total


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_ends_the_command_and_its_workers(tmp_path):
    command = [sys.executable, "-m", "nonmarkov", "sweep", "tiger", "--set", "steps=10,1e12"]
    with subprocess.Popen(
        [*command, "--set", "steps=2e12,3e12,4e12,5e12", "--workers", "1", "--out", tmp_path],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as child:
        try:
            while not list(tmp_path.glob("cells/*.parquet")):
                assert child.poll() is None
                time.sleep(0.02)
            child.send_signal(signal.SIGINT)
            errors = child.communicate(timeout=120)[1]  # The worker holds these pipes open too.
        finally:
            child.kill()
    assert (child.returncode, "Traceback" in errors) == (130, False)
