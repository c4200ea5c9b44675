"""Input past a limit is refused before it is built, with a message that can be read."""

import numpy as np
import pytest
from scipy import sparse

import nonmarkov as nm
from nonmarkov.processes.spaces import Array, Finite
from nonmarkov.states import key_index


def refused(cause, function, *arguments, **settings):
    with pytest.raises(nm.InputError, match=cause) as caught:
        function(*arguments, **settings)
    assert len(str(caught.value)) < 600


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("window(10**9)", "not allowed here"),
        ("window(1000000000)", "at most 10,000"),
        ("window(100, window(100, window(100)))", "10,000 features"),
        ("lag(obs, 1000000000)", "at most 1,000,000"),
        ("stack(obs, 1e9, pop=action)", "at most 1,000,000"),
        ("lag(obs, 999999), lag(action, 999999)", "cells of memory"),
        ("lag(obs,999999)," * 6000, "10,000 features"),
        ("obs," * 30_000, "100,000 characters"),
        ("first(" * 60 + "obs" + ")" * 60, "nest 50 deep"),
        ("(" * 10_000 + "obs" + ")" * 10_000, "too many nested"),
        ("-" * 99_000 + "1", "cannot be read"),
        ("obs+" * 24_000 + "1", "cannot be read|nest 50 deep"),
        (f"min(clock, {'9' * 400})", "at most 2"),
        ("obs == 0x" + "f" * 5000, "at most 2"),
        ("x" * 99_000, "unknown"),
    ],
    ids=lambda text: text[:24],
)
def test_specs(spec, cause):
    refused(cause, nm.learn, "tiger", spec, steps=1)


def test_a_spec_whose_states_outgrow_memory(monkeypatch):
    monkeypatch.setattr(key_index, "MOST_GROWN", 10**5)
    refused("use fewer features", nm.learn, "tiger", "window(100)", steps=10**4)


@pytest.mark.parametrize(
    "source",
    [
        "t-maze:1000000000",
        "t-maze:1" + "0" * 4000,
        "random-mdp:states=1e9",
        "random-mdp:states=1e300,actions=1e300",
        "random-mdp:actions=0x" + "f" * 5000,
        "sysadmin:1e9",
        "sysadmin:ring=1e30",
        "ordering:1e9",
        "pricing:1e30",
    ],
    ids=lambda text: text[:24],
)
def test_built_in_problems(source):
    refused("at most|the limit is", nm.load, source)


def one_entry(rows, columns):
    return sparse.coo_array(([1.0], ([0], [0])), shape=(rows, columns))


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        ({"transitions": [one_entry(10**9, 10**9)]}, "states times actions is 1,000,000,000"),
        ({"transitions": np.broadcast_to(0.5, (1, 10**6, 10**6))}, "size of transitions"),
        ({"transitions": [[[0.5] * 10**5] * 10**5]}, "size of transitions"),
        ({"observations": [one_entry(1, 2**40)]}, "last axis"),
        ({"rewards": one_entry(10**6, 10**6)}, "size of rewards"),
        ({"start": range(10**12)}, "size of start"),
        ({"rewards": [[1e308]]}, "the limit is 1e"),
        ({"rewards": [[10**400]]}, "array of numbers"),
        ({"gamma": 10**400}, "from 0 to 1"),
        ({"transitions": [sparse.csr_array(([1.0], [7], [0, 1]), shape=(1, 1))]}, "not a sound"),
        ({"transitions": [sparse.csc_array(([1.0], [7], [0, 1]), shape=(1, 1))]}, "not a sound"),
    ],
)
def test_arrays(tables, cause):
    given = {"transitions": [[[1]]], "rewards": [[0]], "gamma": 0.5} | tables
    refused(cause, nm.Model.from_arrays, **given)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("states: 1000000000 actions: 2", "at most 10,000,000"),
        ("states: 100000 actions: 100000", "states times actions"),
        ("states: 100000 actions: 1 T: * uniform", "not written out"),
        ("states: 1 actions: 1 T: * identity R: * : * : * 1.797e308", "the limit is 1e"),
        ("states: 2 actions: 1 start: 1e308 1e308 T: * identity", "sum to inf"),
    ],
)
def test_pomdp_files(text, cause, tmp_path):
    (tmp_path / "vast.pomdp").write_text(f"discount: 0.5 {text}")
    refused(rf"vast\.pomdp.*{cause}", nm.load, tmp_path / "vast.pomdp")


def test_wildcards_leave_a_large_model_sparse(tmp_path):
    (tmp_path / "large.pomdp").write_text(
        "discount: 0.5 states: 100000 actions: 2 observations: 100000 T: * : * : * 0 "
        "T: * : * : 7 1 O: * identity R: * : * : * : * -1 R: * : * : * : 7 2"
    )
    model = nm.load(tmp_path / "large.pomdp")
    assert len(model.successors) == model.emissions.nnz == 200_000
    assert (model.rewards == 2).all()


def test_codes():
    refused("bits in one field", nm.codes.positional, 2**10**6)
    refused("named actions", nm.codes.positional, range(10**12))
    refused("fields", nm.codes.gray, Array((Finite(2),) * 10**6, (10**6,), "int8"))
    refused("bits in an action", nm.codes.gray, Array((Finite(2**9000),) * 200, (200,), "O"))
    refused("each field", nm.codes.positional, 4, order=range(10**12))
    refused("at most 65,536", nm.codes.positional, 4, base=10**9)
    refused("length of a word", nm.codes.custom, 4, lambda action: range(10**9), sum)
    assert nm.codes.positional(2**10_000).decode([1] * 10_000) == 2**10_000 - 1
