import gc
import os
import pickle
import shutil
import subprocess
import weakref
from pathlib import Path

import numpy as np
import pytest

import nonmarkov as nm
from nonmarkov.api.origins import command_line, with_origin
from nonmarkov.report.data import as_json


@pytest.mark.parametrize(
    "state", ["obs,\naction", nm.states.parse("obs, action"), nm.states.Table([1, 0])]
)
def test_the_call_makes_the_result_again(state, tmp_path):
    nm.write_pomdp(nm.load("tiger"), path := tmp_path / "it's.pomdp")
    first = nm.learn(path, state, np.int64(500), seed=3, gamma=0.5, exploration=(1.0, 0.1))
    assert first.origin.stand_ins == ()
    assert as_json(eval(first.origin.call, {"nm": nm, "Path": Path})) == as_json(first)
    assert (first.origin.process, first.gamma) == ("it's.pomdp", 0.5)


def test_only_the_outermost_call_counts():
    solved = nm.solve("keys", None, steps=5_000)
    assert solved.origin.call == "nm.solve('keys', steps=5000)"
    assert solved.verdict.origin.call == "nm.solve('keys', steps=5000).verdict"


def test_objects_get_stand_ins_and_are_not_kept():
    model, initial = nm.load("random-mdp:20000"), np.zeros((20_000, 4))
    watched = [weakref.ref(model), weakref.ref(initial)]
    result = nm.learn(model, steps=10, initial=initial)
    del model, initial
    gc.collect()
    assert result.origin.call == "nm.learn(process, steps=10, initial=initial)"
    assert [each() for each in watched] == [None, None]


def test_a_pickled_result_keeps_its_call_but_not_its_model():
    result = pickle.loads(pickle.dumps(nm.learn("tiger", steps=100)))
    assert (result.origin.call, result.origin.model) == ("nm.learn('tiger', steps=100)", None)
    assert "origin" not in as_json(result)


def test_an_interrupted_result_has_its_origin():
    @with_origin
    def stopped(process):
        raise nm.Interrupted(nm.plan(process))

    with pytest.raises(nm.Interrupted) as stop:
        stopped("non-markov-reward")
    assert stop.value.result.origin.call == "nm.stopped('non-markov-reward')"
    assert "stopped early" in stop.value.result._repr_html_()
    assert not nm.plan("non-markov-reward").origin.was_stopped


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_a_shell_reads_the_command_as_it_was_given():
    words = ["a b", "it's", "$(echo x)", "`echo x`;", "", "*", "é\x1b\n'", os.fsdecode(b"\xff")]
    with command_line(["printf", r"%s\0", *words]):
        command = nm.plan("non-markov-reward").origin.command
    assert command.isprintable()
    assert os.fsdecode(subprocess.check_output(["bash", "-c", command])).split("\0")[:-1] == words
    assert nm.plan("non-markov-reward").origin.command is None
