"""The fast ways to compute and score features, against the tracker and the definitions."""

from collections import defaultdict

import numpy as np
import pytest

import nonmarkov as nm
from nonmarkov.experience import selecting
from nonmarkov.experience.batch import OPENING, Batch, Rows
from nonmarkov.experience.candidates import candidates
from nonmarkov.experience.packing import MOST_CODE, packed
from nonmarkov.experience.scoring import Scorer, centred, refine
from nonmarkov.experience.selecting import Selector
from nonmarkov.processes.process import Interface
from nonmarkov.processes.spaces import Array, Finite, Group, Interval
from nonmarkov.progress import Deadline

ACTIONS = Array((Finite(2), Finite(3, start=1)), (2,), "int64")
FIELDS = Group((Finite(3, start=-1), Finite(2), Interval(0, 1)), ("dish", "bell", "heat"))
EXTRA = [
    "stack(action[1], 2, pop=action[0] == 0)",
    "queue(lag(action[1], 2), 3, push=action[0] == 0, pop=reward > 0)",
    "first(last(action[1], where=reward > 0))",
    "last(lag(action[1], 3), where=lag(action[0], 1))",
    "automaton(action[0], lag(action[0], 1), [[1, 0, 2, 0], [2, 0, 1, 1], [0, 2, 2, 1]])",
    "clock % 1",
    "min(clock, 0)",
    "lag(clock, 5000)",
    "max(action[1], 2) + (not action[0] or reward < 0 and clock > 2)",
]


def random_batch(observations, steps, seed, opening=0.04, observes_start=True):
    rng = np.random.default_rng(seed)
    actions = np.where(rng.random(steps) < opening, OPENING, rng.integers(0, 6, steps))
    actions[0] = OPENING
    symbols = np.where((actions == OPENING) & (not observes_start), -1, rng.integers(0, 3, steps))
    fields = np.column_stack([symbols, rng.integers(0, 2, steps), rng.random(steps)])
    rows = Rows(
        actions,
        rng.choice([-0.5, 0.0, 2.0], steps),
        symbols,
        fields,
        np.zeros(steps, np.int8),
        np.zeros((steps, 0), bool),
    )
    return Batch(Interface(observations, ACTIONS, observes_start, shows_rewards=True), rows)


@pytest.mark.parametrize(
    ("observations", "observes_start"), [(FIELDS, True), (Finite(3, start=2), False)]
)
def test_columns_agree_with_the_tracker(observations, observes_start):
    batch = random_batch(observations, 400, 0, observes_start=observes_start)
    plain, others = candidates(batch, 3000)
    names = [*plain, *others[::5], *EXTRA]
    codes = batch.codes(names)
    for at, name in enumerate(names):
        values = batch.values(name)
        least = values.min(initial=MOST_CODE)
        assert np.array_equal(codes.column(at), np.where(np.isinf(values), 0, values - least + 1))


def test_the_last_observation_is_numbered_as_its_tracker_would():
    batch = random_batch(Finite(3), 200, 0, observes_start=False)
    plain, table = (
        each.bind(batch.interface) for each in (nm.states.parse("obs"), nm.states.Table([0, 1, 2]))
    )
    assert np.array_equal(batch.states(plain)[1], batch.states(table)[1])


def test_far_values_share_the_last_code():
    values = np.array([-1e9, np.inf, -MOST_CODE + 1, 5, 1e9])
    assert packed([(0, values)], 1, 5).column(0).tolist() == [1, 0, 2, MOST_CODE, MOST_CODE]


@pytest.mark.parametrize("spread", [1, 10_000])
def test_refining_numbers_the_parts_in_order(spread):
    cells, codes = np.random.default_rng(0).integers(0, 9, (2, 60)) * spread
    parts = sorted(set(zip(cells, codes, strict=True)))
    assert [parts[at] for at in refine(cells, codes)] == list(zip(cells, codes, strict=True))


def by_definition(cells, residuals, groups):
    """What the cells explain, and its bound."""
    sums, sizes = defaultdict(lambda: defaultdict(float)), defaultdict(int)
    for cell, residual, group in zip(cells, residuals, groups, strict=True):
        sums[cell][group] += residual / np.linalg.norm(residuals)
        sizes[cell] += 1
    bound = sum(sum(sums[cell].values()) ** 2 / (sizes[cell] + 2) for cell in sums)
    within = sum(each**2 / (sizes[cell] + 2) for cell in sums for each in sums[cell].values())
    return bound - within, bound


@pytest.mark.parametrize("parents", [1, 3, 150])
@pytest.mark.parametrize("is_paired", [False, True])
def test_scores_and_bounds_follow_their_definitions(parents, is_paired):
    rng, steps = np.random.default_rng(parents), 2_000
    values = [rng.integers(0, width, steps) * 1.0 for width in (2, 1, 3, 2, 20, 4, 1, 2, 7)]
    values[3][::7], values[6][:] = np.inf, np.inf
    codes, groups = packed(enumerate(values), len(values), steps), np.arange(steps) // 30
    cells, partner = rng.integers(0, parents, steps), rng.integers(0, 1 + is_paired, steps)
    target = (values[2] + rng.normal(size=steps) + rng.normal(size=steps)[groups]) * (cells != 1)
    residuals, which = centred(target, cells), np.array([8, 0, 1, 2, 3, 4, 6, 7])
    scorer = Scorer(codes, cells, residuals, groups)
    scorer = scorer.beside(partner) if is_paired else scorer
    exact, bounds = scorer.scores(which).explained, scorer.bounds(which).explained
    for at, feature in enumerate(which):
        finer = list(zip(cells, partner, values[feature], strict=True))
        assert (exact[at], bounds[at]) == pytest.approx(by_definition(finer, residuals, groups))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "cause", ["count(bell == 1) % 3", "first(dish)", "lag(dish, 2) == lag(action[1], 4) - 2"]
)
def test_screening_picks_what_scoring_everything_would(cause, seed):
    batch, rng = random_batch(FIELDS, 4_000, seed), np.random.default_rng(seed)
    selector = Selector(batch, Deadline(None))
    effect = batch.states(nm.states.parse(cause).bind(batch.interface))[1][batch.before] % 2
    noise = rng.normal(size=len(batch)) + rng.normal(size=len(batch))[batch.episodes] / 2
    target, cells = (0.6 + 0.2 * seed) * effect + noise, np.zeros(len(batch), np.int64)
    scorer = Scorer(batch.codes(selector.names), cells, centred(target, cells), batch.groups)
    scores = scorer.scores(np.arange(len(selector.names)))
    explained = scores.explained * (scores.chances < selecting._LUCK / len(selector.names))
    wanted = selector.names[np.argmax(explained >= 0.98 * explained.max())]
    found = selector.addition(cells, target, pairs=False)
    assert (found and found.features) == ((wanted,) if explained.any() else None)
    if "==" in cause.removeprefix("count(bell =="):
        pair = {"lag(obs['dish'], 2)", "lag(action[1], 4)"}
        assert set(selector.addition(cells, target).features) == pair
