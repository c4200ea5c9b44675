import json
from pathlib import Path

import nonmarkov as nm
from nonmarkov.cli.sources import open_source


def test_record_writes_a_log_and_keeps_an_existing_file(run):
    code, out, _ = run("record", "tiger", "log.csv", "--steps", "30", "--length", "10", "--json")
    assert (code, json.loads(out)) == (0, {"path": "log.csv", "steps": 30, "episodes": 3})
    code, _, err = run("record", "tiger", "log.csv")
    assert code == 2
    assert "exists already" in err
    assert nm.load("log.csv").n_steps == 30


def test_commands_take_the_options_of_a_log(run):
    Path("log.csv").write_text("a,b,c,choice,pay\n1,2,3,x,1\n")
    code, _, err = run("check", "log.csv", "--action", "choise")
    assert code == 2
    assert "Did you mean 'choice'" in err
    code, _, err = run("check", "tiger", "--ignore", "a")
    assert code == 2
    assert "ignore does not apply" in err
    log = open_source(None, "log.csv", action=["choice"], reward="pay", ignore=["a,c"])
    assert log.observations.keys == ("b",)


def test_record_plays_an_agent_whose_map_is_a_function(run, tmp_path):
    (tmp_path / "mine.py").write_text("def last(history): return history.observations[-1]")
    state = ("--state", "mine.py:last")
    assert run("learn", "tiger", *state, "--steps", "2000", "--out", "run")[0] == 0
    assert run("record", "tiger", "log.csv", *state)[0] == 2
    code, out, _ = run(
        "record", "tiger", "log.csv", "--agent", "run/agent.npz", *state, "--steps", "9"
    )
    assert (code, "Wrote 9 steps" in out) == (0, True)
