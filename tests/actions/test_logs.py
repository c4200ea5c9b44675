import numpy as np
import pytest

import nonmarkov as nm
from nonmarkov.processes.spaces import Finite, Interval
from nonmarkov.states import History


def test_columns_become_episodes():
    log = nm.Log.from_arrays([0, 2, 1, 0], [-1.0, 1.0, 0.0, 1.0], [0, 1, 0, 3], [0, 1, 0, 0])
    assert (log.observations, log.actions) == (Finite(3), Finite(3, start=-1))
    assert log.offsets.tolist() == [0, 2, 4]
    assert log.taken[:, 0].tolist() == [0, 2, 1, 2]
    assert (log.terminated[-1], log.truncated[-1]) == (False, True)
    assert nm.Log.from_arrays([0.5, 2], [0, 0], [0, 0]).observations == Interval(0.5, 2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rewards": [0, np.nan]}, "rewards, row 1"),
        ({"rewards": []}, "empty"),
        ({"actions": [0]}, "actions needs 2 rows"),
        ({"actions": [0, 3], "action_space": 3}, "actions, row 1: 3 is not a whole number"),
        ({"observations": ["a", "b"]}, "numbers"),
        ({"observations": [0, 2**53 + 1]}, "row 1"),
        ({"terminated": [0, 2]}, "true or false"),
        ({"last_observations": [0, 1]}, "needs 1 rows"),
    ],
)
def test_bad_columns_are_named(changes, message):
    columns = {"observations": [0, 1], "actions": [0, 1], "rewards": [0, 1]}
    with pytest.raises(nm.InputError, match=message):
        nm.Log.from_arrays(**columns | changes)


def episodes(log):
    for episode, rows in enumerate(map(slice, log.offsets, log.offsets[1:])):
        seen = [*log.seen[rows].tolist(), log.last_seen[episode].tolist()]
        yield History(
            [log.observations.assemble(iter(row)) for row in seen],
            [log.actions.assemble(iter(row)) for row in log.taken[rows].tolist()],
            log.rewards[rows].tolist(),
        )


@pytest.mark.parametrize("filler", ["prefix", "repeat", "dummy"])
@pytest.mark.parametrize("base", [2, 3, 7])
@pytest.mark.parametrize("is_plain", [True, False])
def test_a_log_in_digits_is_g_of_each_episode(filler, base, is_plain):
    rng, step = np.random.default_rng(0), np.arange(30)
    seen = rng.integers(-1, 4, 33) if is_plain else rng.normal(size=(33, 2))
    taken = rng.integers(6, size=30) if is_plain else np.column_stack([step % 3, rng.random(30)])
    log = nm.Log.from_arrays(
        seen[:30], taken, rng.random(30), step == 4, step == 19, last_observations=seen[30:]
    )
    seq = nm.sequentialize(log, base, filler)
    assert seq.offsets.tolist() == (log.offsets * seq.digits).tolist()
    assert np.flatnonzero(seq.terminated).tolist() == [5 * seq.digits - 1]
    for before, after in zip(episodes(log), episodes(seq), strict=True):
        np.testing.assert_equal(vars(after), vars(seq.lower_history(before)))


def test_a_custom_code_spells_a_log():
    code = nm.codes.custom(3, lambda a: [a == at for at in range(3)], lambda word: word.index(1))
    seq = nm.sequentialize(nm.Log.from_arrays([0, 0], [2, 0], [1, 1]), code=code)
    assert seq.taken.ravel().tolist() == [0, 0, 1, 1, 0, 0]
