import io
import json
import os
import zipfile

import numpy as np
import pytest
from saved_agents import FOLDER, FUNCTIONS

import nonmarkov as nm


def finite(count, start=0, names=None):
    return {"kind": "Finite", "count": count, "start": start, "names": names}


def listed(*values):
    return {"kind": "Listed", "values": values, "takes_nearest": False}


def nested(depth):
    return {"kind": "Group", "parts": [nested(depth - 1)], "keys": None} if depth else finite(2)


def array(element, dtype, shape=(1,)):
    return {"kind": "Array", "elements": [element], "shape": shape, "dtype": dtype}


def changed(folder, kind, header=(), **arrays):
    arrays = dict(np.load(FOLDER / f"{kind}.npz")) | arrays
    text = json.dumps(json.loads(arrays["header"].tobytes()) | dict(header))
    np.savez(folder / "bad.npz", **arrays | {"header": np.frombuffer(text.encode(), np.uint8)})
    return folder / "bad.npz"


def repacked(folder, q, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(folder / "bad.npz", "w", method) as archive:
        archive.writestr(
            "header.npy", zipfile.Path(FOLDER / "table.npz", "header.npy").read_bytes()
        )
        archive.writestr(
            "labels.npy", zipfile.Path(FOLDER / "table.npz", "labels.npy").read_bytes()
        )
        archive.writestr("q.npy", q)
    return folder / "bad.npz"


def npy(shape, dtype="<f8", data=bytes(16)):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        file, {"descr": dtype, "fortran_order": False, "shape": shape}
    )
    return file.getvalue() + data


@pytest.mark.parametrize(
    ("kind", "header", "arrays", "cause"),
    [
        ("table", {"version": 99}, {"q": np.array(["new"])}, "version 99.*upgrade"),
        ("table", {"version": 0}, {}, "version"),
        ("table", {}, {"labels": np.array([0, 1, 0, 2])}, "shape"),
        ("table", {}, {"labels": np.array([0, 1, 0, -1])}, r"\[3\] is -1"),
        ("automaton", {}, {"transitions": np.array([[0, 1], [0, 3], [0, 2]])}, "is 3"),
        ("automaton", {}, {"start": np.array(3)}, "is 3"),
        ("observation", {"actions": finite(3, names=[1, 2, 3])}, {}, "damaged"),
        ("observation", {"actions": finite(3, start=0.5)}, {}, "damaged"),
        ("observation", {"actions": array(finite(3, 127), "int8")}, {}, "damaged"),
        ("observation", {"actions": array(finite(3), "int8", (-1, -1))}, {}, "damaged"),
        ("observation", {"observations": nested(60)}, {}, "nest 50 deep"),
        ("observation", {"observations": {**nested(1), "keys": []}}, {}, "damaged"),
        ("observation", {"observations": {**nested(1), "kind": "Columns"}}, {}, "damaged"),
        ("digits_exact", {"observations": finite(10**12)}, {}, "number of states"),
        ("observation", {"actions": array(listed("a", "b", "c"), "int64")}, {}, "damaged"),
        ("observation", {"actions": array(listed(0, 1, 250), "int8")}, {}, "damaged"),
        ("digits_shared_wide", {"actions": array(listed(0, 9), "int64")}, {}, "damaged"),
        ("digits_exact", {}, {"initial": np.array(np.nan)}, "damaged"),
        ("spec_stores", {}, {"keys": np.arange(10.0).reshape(5, 2)}, "damaged"),
        (
            "spec_stores",
            {"actions": finite(10**12)},
            {"keys": np.empty((0, 2)), "q": np.empty((0, 10**12))},
            "number of actions",
        ),
        ("function", {"state": {"kind": "function", "labels": [0] * 7}}, {}, "damaged"),
    ],
)
def test_contents_that_do_not_fit_are_refused_by_name(kind, header, arrays, cause, tmp_path):
    with pytest.raises(nm.InputError, match=rf"bad\.npz.*{cause}"):
        nm.Agent.load(changed(tmp_path, kind, header, **arrays), FUNCTIONS.get(kind))


@pytest.mark.parametrize(
    "q",
    [
        npy((10**12, 1)),
        npy((10**12, 1), "|V0", b""),
        npy((2, 1), data=bytes(10_000)),
        npy((2, 1)).replace(b"}", b"("),
    ],
    ids=["terabytes", "terabytes of nothing", "longer than it says", "an open bracket"],
)
def test_an_array_that_is_not_what_it_says_is_refused(q, tmp_path):
    assert nm.Agent.load(repacked(tmp_path, npy((2, 1)))).states == 2
    with pytest.raises(nm.InputError, match=r"bad\.npz is damaged"):
        nm.Agent.load(repacked(tmp_path, q))


def test_compression_is_read_only_within_a_limit(tmp_path):
    assert nm.Agent.load(repacked(tmp_path, npy((2, 1)), zipfile.ZIP_DEFLATED)).states == 2
    with pytest.raises(nm.InputError, match="unpack to 40,000,"):
        nm.Agent.load(repacked(tmp_path, bytes(40_000_000), zipfile.ZIP_DEFLATED))
    with pytest.raises(nm.InputError, match="unknown method"):
        nm.Agent.load(repacked(tmp_path, npy((2, 1)), zipfile.ZIP_BZIP2))


def test_a_device_is_not_read():
    with pytest.raises(nm.InputError, match="not a file"):
        nm.Agent.load(os.devnull)


@pytest.mark.parametrize("reward", ["1", None, 10**400, np.nan])
def test_a_reward_that_is_no_number_is_refused(reward):
    agent = nm.Agent.load(FOLDER / "spec_names.npz")
    agent.reset(None)
    with pytest.raises(nm.InputError, match="not a finite number"):
        agent.step(0, reward)
