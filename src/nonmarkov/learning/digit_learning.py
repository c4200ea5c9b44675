"""Learning in digits: starts the runs, and gathers their trees or their terms into one agent."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from nonmarkov.actions.codes import Positional
from nonmarkov.agents.digit_agent import DigitAgent, spelled_map, spelling_for
from nonmarkov.agents.shared_agent import SharedAgent
from nonmarkov.agents.terms import CENTRE, VARIABLE, sum_of
from nonmarkov.agents.tree import DEFAULT_BASE
from nonmarkov.agents.tree_agent import TreeAgent
from nonmarkov.arrays import Floats, Ints
from nonmarkov.errors import InputError
from nonmarkov.learning.exact import ExactKeeper
from nonmarkov.learning.q_learning import GUARANTEE
from nonmarkov.learning.regression import MOST_TERMS
from nonmarkov.learning.result import Learning
from nonmarkov.learning.resuming import run_all
from nonmarkov.learning.rules import Settings, rules_for
from nonmarkov.learning.run import Keeper, Run, Team, common_states, curve_of, keeping_tables
from nonmarkov.learning.shared import SharedKeeper
from nonmarkov.processes.choice import Spelling
from nonmarkov.processes.model import Model
from nonmarkov.processes.process import Process
from nonmarkov.processes.sampling import LEARNING, notes_on, sampler_for, seeds_for
from nonmarkov.saving.checkpoint import part_of
from nonmarkov.states.maps import BoundMap

NO_GUARANTEE = "none, since values that are shared among actions need not converge to Q*"
_FELL_BACK = "The actions' values showed too little structure to share, so each got its own."
_MOST_LISTED = 2**16


def learn_in_digits(
    process: Process,
    state_map: BoundMap,
    code: Positional,
    mode: str,
    steps: int,
    settings: Settings,
) -> Learning:
    """If the shared mode was not asked for, it may fall back. The first run decides for all."""
    seeds, initial = seeds_for(LEARNING, settings.seed, settings.runs), settings.initial
    rules, may_fall_back = rules_for(process, state_map, steps, settings), settings.mode == "auto"
    spellings: list[Spelling] = []
    if not isinstance(initial, Real) or not np.isfinite(first_value := float(initial)):
        raise InputError("in digits, initial must be one finite number")

    def start(own_seed: np.random.SeedSequence, is_exact: bool, may_fall_back: bool) -> Run:
        spellings.append(spelling := spelling_for(code, process))
        exact: Callable[[], ExactKeeper] = partial(
            ExactKeeper, spelling.choice, settings.base or DEFAULT_BASE, rules, first_value
        )
        fallback = exact if may_fall_back else None
        keeper: Keeper = (
            exact()
            if is_exact
            else SharedKeeper(spelling.choice, state_map, rules.gamma, steps, own_seed, fallback)
        )
        sampler = sampler_for(process, own_seed, spelling=spelling)
        # Offers hold addresses, and each step sets the one in force before it is read.
        fixed = (spelling.choice.offer, spelling.choice.offers, spelling.choice.listed)
        spelled = spelled_map(state_map, spelling)
        return Run(process.name, sampler, spelled, keeper, rules, own_seed, fixed=fixed)

    def is_portable() -> bool:
        """The shared mode remembers masks by their addresses."""
        is_masked = any(len(each.choice.listed) or each._kept for each in spellings)
        return not (is_masked and isinstance(group[0].keeper, SharedKeeper))

    def run(runs: list[Run], name: str) -> None:
        team = Team(process, state_map, runs, steps, settings.threads)
        run_all(team, part_of(settings.checkpoint, name), is_portable)

    group = [start(seeds[0], mode == "exact", may_fall_back)]

    def gather(group: list[Run]) -> Learning:
        result = _gather(process, state_map, code, group, steps, first_value)
        return result if result.mode == mode else replace(result, notes=(*result.notes, _FELL_BACK))

    with keeping_tables(group, gather):
        leading = int(may_fall_back and mode == "shared")
        run(group[:leading], "leading")
        group += [start(own, isinstance(group[0].keeper, ExactKeeper), False) for own in seeds[1:]]
        run(group[leading:], "following")
    return gather(group)


def _gather(
    process: Process,
    state_map: BoundMap,
    code: Positional,
    group: list[Run],
    steps: int,
    initial: float,
) -> Learning:
    state_map, rows = common_states(state_map, group)
    numbers = [np.arange(state_map.size)[own] for own in rows]
    keepers: list[Any] = [run.keeper for run in group]
    most = max(process.rewards.size if isinstance(process, Model) else 0, _MOST_LISTED)
    is_small = process.actions.is_finite and state_map.size * code.size * len(group) <= most
    tables = visits = None
    notes = notes_on(process)
    if not process.actions.is_finite:
        counts = (
            f.count
            for f, own in zip(code.factors, process.actions.fields, strict=True)
            if not own.is_finite
        )
        notes += (f"Each continuous field of the action takes up to {max(counts):,} even values.",)
    agent: DigitAgent
    if isinstance(keepers[0], ExactKeeper):
        learned = [keeper.learned() for keeper in keepers]
        for (pairs, _, _), own in zip(learned, numbers, strict=True):
            pairs[:, 0] = own[pairs[:, 0]]
        agent = _tree_agent(state_map, code, learned, initial)
        if is_small:
            tables, visits = _listed(state_map, code, learned, initial)
        if (tried := len(agent.pairs)) < state_map.size * code.size // 2:
            notes += (f"Only {tried:,} pairs of a state and an action were tried: under half.",)
    else:
        parts = [
            _renumbered(*each, len(code.factors)) for each in zip(keepers, numbers, strict=True)
        ]
        terms = sum_of(parts, keepers[0].fitting.first_load, 1 / len(parts))
        agent = SharedAgent(state_map, code, terms, not isinstance(process, Model))
        if is_small:
            tables = np.array([SharedAgent(state_map, code, part, False).q for part in parts])
        if any(keeper.fitting.is_full for keeper in keepers):
            notes += (f"The fit came near its limit of {MOST_TERMS:,} terms, and may miss some.",)
    return Learning(
        agent=agent,
        q=None if tables is None else tables.mean(axis=0),
        tables=tables,
        visits=visits,
        curve=curve_of(group, steps),
        steps=min(run.steps for run in group),
        runs=len(group),
        gamma=process.gamma,
        guarantee=GUARANTEE if agent.mode == "exact" else NO_GUARANTEE,
        notes=notes,
        mode=agent.mode,
    )


def _renumbered(keeper: SharedKeeper, numbers: Ints, variable: int) -> Any:
    """The run's terms, with the states' common numbers."""
    terms = keeper.fitting.terms
    atoms = terms.atoms.copy()
    own = atoms[:, VARIABLE] == variable
    atoms[own, CENTRE] = numbers[atoms[own, CENTRE].astype(np.int64)]
    return replace(terms, atoms=atoms)


_Learned = list[tuple[Ints, Floats, Ints]]


def _tree_agent(state: BoundMap, code: Positional, learned: _Learned, initial: float) -> TreeAgent:
    if len(learned) == 1:
        return TreeAgent(state, code, learned[0][0], learned[0][1], initial)
    pairs, own = np.unique(np.vstack([run[0] for run in learned]), axis=0, return_inverse=True)
    gains = np.bincount(own.ravel(), np.concatenate([run[1] for run in learned]) - initial)
    return TreeAgent(state, code, pairs, initial + gains / len(learned), initial)


def _listed(
    state: BoundMap, code: Positional, learned: _Learned, initial: float
) -> tuple[Floats, Ints]:
    tables = np.full((len(learned), state.size, code.size), initial)
    visits, strides = np.zeros(tables.shape[1:], np.int64), spelling_for(code).choice.strides
    for table, (pairs, values, counts) in zip(tables, learned, strict=True):
        cells = pairs[:, 0], pairs[:, 1:] @ strides
        table[cells] = values
        visits[cells] += counts
    return tables, visits
