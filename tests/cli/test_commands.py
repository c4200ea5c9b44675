import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from oracles import controller_value, simulate

import nonmarkov as nm


def dense(model):
    states, actions = model.rewards.shape
    return (
        model.transitions.toarray().reshape(states, actions, states).transpose(1, 0, 2),
        model.rewards,
        model.emissions.toarray().reshape(actions, states, -1),
        model.start,
        model.gamma,
    )


def graph_value(model, path):
    graph = np.loadtxt(path, dtype=int, ndmin=2)
    assert graph[:, 0].tolist() == list(range(len(graph)))
    return controller_value(*dense(model), graph[:, 1], graph[:, 2:])


def test_solve_prints_the_answer(run):
    code, text, _ = run("solve", "tiger")
    assert code == 0
    rows = [" ".join(line.split()) for line in text.splitlines()]
    assert {"Last observation alone -20", "Best agent 19.3714 5 states"} <= set(rows)
    assert "not Q-uniform" in text


@pytest.mark.parametrize(("name", "least"), [("tiger.95", 19.35), ("cheese.95", 3.48)])
def test_the_saved_agents_earn_the_printed_values(run, corpus, name, least):
    file = corpus / "pomdp" / f"{name}.pomdp"
    printed = json.loads(run("solve", file, "--seconds", 15, "--out", "found", "--json")[1])
    assert printed == json.loads(Path("found/result.json").read_text())
    model = nm.load(file)
    assert least <= printed["value"] == pytest.approx(graph_value(model, "found/agent.pg"))
    assert printed["learned_value"] == pytest.approx(graph_value(model, "found/learned.pg"))
    mean, error = simulate(*dense(model), nm.Agent.load("found/agent.npz"), 400, horizon=150)
    assert printed["value"] == pytest.approx(mean, abs=4 * error)
    evaluated = json.loads(run("evaluate", file, "found/agent.npz", "--json")[1])
    assert evaluated["value"] == printed["value"]


@pytest.mark.parametrize(
    ("arguments", "key", "expected", "phrase"),
    [
        ("check non-markov-reward", "markov", False, "proved uniform"),
        ("check t-maze:20", "status", "not_uniform", "more steps"),
        ("learn keys --steps 1e3 --runs 2", "steps", 1000, "2 runs of 1,000 steps"),
        ("learn random-mdp --state obs,action --steps 99", "runs", 1, "4 actions in all"),
        ("plan non-markov-reward --gamma 0.5", "lower", pytest.approx(1), "Converged"),
        ("plan tiger", "upper", pytest.approx(19.372, abs=1e-3), "Converged"),
        ("discover non-markov-reward", "markov_states", 4, "A map of 2 states"),
        ("solve keys --steps 2e4", "exact", False, "95% interval"),
    ],
)
def test_each_command_has_text_and_json(run, arguments, key, expected, phrase):
    assert phrase in " ".join(run(*arguments.split())[1].split())
    assert json.loads(run(*arguments.split(), "--json")[1])[key] == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("solve tigr", "Did you mean 'tiger'"),
        ("solve tiger --gamma 1.5", "discount"),
        ("solve tiger --gamma nan", "discount"),
        ("solve tiger --gamma 1", "--gamma"),
        ("solve tiger --seconds 0", "seconds"),
        ("learn tiger --steps many", "whole number"),
        ("learn tiger --state lag(obs)", "lag(x, k)"),
        ("plan keys", "needs tables"),
        ("evaluate tiger missing.npz", "missing.npz"),
        ("solve .", "."),
    ],
)
def test_bad_input_exits_with_2(run, arguments, message):
    code, text, errors = run(*arguments.split())
    assert (code, text) == (2, "")
    assert message in errors


def test_a_folder_with_files_is_left_alone(run):
    Path("result.json").write_text("mine")
    assert "not empty" in run("solve", "tiger", "--out", ".")[2]
    assert "cannot write" in run("solve", "tiger", "--out", "result.json")[2]
    assert Path("result.json").read_text() == "mine"


def test_users_text_stays_out_of_json_and_cannot_steer_the_terminal(run):
    Path("mine.py").write_text(
        "import nonmarkov as nm\nprint('hello')\n"
        "model = nm.Model.from_arrays([[[1]]], [[1]], 0.5, state_names=['\\x1b[2J'])"
    )
    assert json.loads(run("plan", "mine.py:model", "--json")[1])["converged"]
    assert "\\x1b[2J" in run("check", "mine.py:model")[1]


def test_a_name_cannot_add_a_line_to_the_terminal(run):
    Path("mine.py").write_text(
        "import nonmarkov as nm\nmodel = nm.Model.from_arrays([[[1]]], [[1]], 0.5, name='a\\nb')"
    )
    assert run("plan", "mine.py:model")[1].splitlines()[0] == r"a\nb"
    assert len(run("plan", "no\nfile.pomdp")[2].splitlines()) == 1


def test_reproduce_draws_the_figures_of_both_papers(run):
    result = json.loads(run("reproduce", "--json")[1])
    assert [each["error"] < 0.05 for each in result["convergence"]] == [True, True]
    experiment = result["aggregation"]
    assert all(each["loss"] <= experiment["epsilon"] for each in experiment["occupancies"])
    states = {
        (each["actions"], each["binary"]): each["states"] for each in experiment["occupancies"]
    }
    assert states[2, True] == states[2, False]
    assert 4 * states[16, True] < states[16, False]
    for name in ("figure-3", "figure-4", "aggregation-bounds", "aggregation-states"):
        assert Path(f"figures/{name}.png").read_bytes().startswith(b"\x89PNG")
    assert len(list(Path("figures").iterdir())) == 5


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and terminals")
def test_a_first_run_says_it_compiles_shows_progress_and_survives_ctrl_c(tmp_path):
    terminal, screen = os.openpty()
    command = [sys.executable, "-m", "nonmarkov", "learn", "tiger", "--steps", "1e10", "--json"]
    with subprocess.Popen(
        [*command, "--out", tmp_path / "out"],
        stdout=subprocess.PIPE,
        stderr=screen,
        env=os.environ
        | {"NUMBA_CACHE_DIR": str(tmp_path), "XDG_STATE_HOME": str(tmp_path), "TERM": "xterm"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as child:
        os.close(screen)
        shown = b""
        while b" 1%" not in shown:
            shown += os.read(terminal, 4096)
        child.send_signal(signal.SIGINT)
        result = json.loads(child.communicate()[0])
    os.close(terminal)
    assert b"Loading" in shown
    assert b"Compiling" in shown
    assert child.returncode == 130
    assert 0 < result["steps"] < 10**10
    assert nm.Agent.load(tmp_path / "out" / "agent.npz").reset(None) == 0


def test_a_late_fault_of_the_environment_saves_the_best_agent(run, tmp_path):
    (tmp_path / "frail.py").write_text("""
import itertools, nonmarkov as nm
ticks = itertools.count()

def step(memory, action, rng):
    paid = action + rng.normal() if next(ticks) < 8_000 else float("nan")
    return int(rng.integers(2)), paid, rng.random() < 0.1

game = nm.Simulator(step, observations=2, actions=2, gamma=0.9, memory={})
""")
    code, _, complaint = run("solve", "frail.py:game", "--steps", 40_000, "--out", "out")
    assert code == 2
    assert "the reward nan" in complaint
    assert nm.Agent.load(tmp_path / "out/agent.npz").reset(None) == 1
    assert (tmp_path / "out/report.html").exists()
