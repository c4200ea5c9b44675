"""The matrix's cells. Each takes a `Case`, and returns a `Cell`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

import nonmarkov as nm
from benchmarks.matrix import floors, inputs
from benchmarks.matrix.inputs import BEST, GAMMA, HIDDEN_MEMORY, LOGGED_MEMORY, MEMORY, Kitchen

STEPS_A_STATE = 400
CALLS = 100_000
MODELS = {"model": inputs.network, "POMDP": inputs.hidden_kitchen}


@dataclass
class Cell:
    work: Callable
    is_right: Callable
    """Takes what `work` returned."""
    floor: Callable
    """Prepares the peer's work. It is called late, so that its memory is not counted as ours."""
    command: tuple = ()
    """The same through the command line, less the command's name."""


@dataclass
class Case:
    kind: str
    size: int
    folder: Path

    @property
    def has_tables(self):
        return self.kind in MODELS

    @cached_property
    def model(self):
        return MODELS[self.kind](self.size)

    @cached_property
    def seen(self):
        """The model with its hidden state shown, for the peers that know only MDPs."""
        return replace(self.model, emissions=None, observations=self.model.states)

    @cached_property
    def optimum(self):
        return nm.plan(self.model).lower

    @cached_property
    def source(self):
        """What the command line is given."""
        path = self.folder / f"{self.kind}-{self.size}"
        if self.kind == "log":
            inputs.kitchen_log(self.size).write_csv(path := path.with_suffix(".csv"))
            return str(path)
        call = f"{MODELS[self.kind].__name__}({self.size})" if self.has_tables else "Kitchen()"
        text = f"from benchmarks.matrix.inputs import *\nprocess = {call}\n"
        path.with_suffix(".py").write_text(text)
        return f"{path}.py:process"

    def process(self):
        """A fresh one, with nothing cached. Reading a log is part of the work."""
        if self.has_tables:
            return replace(self.model)
        return nm.load(self.source if self.kind == "log" else Kitchen(), GAMMA)

    @property
    def state(self):
        states = {"model": "obs", "POMDP": HIDDEN_MEMORY, "simulator": MEMORY, "log": LOGGED_MEMORY}
        return states[self.kind]

    @property
    def steps(self):
        if self.has_tables:
            return STEPS_A_STATE * self.size
        return self.size if self.kind == "simulator" else None

    @cached_property
    def agent(self):
        return nm.learn(self.process(), self.state, self.steps).agent

    def arguments(self, *more, steps=True):
        budget = ("--steps", self.steps) if steps and self.steps else ()
        return (self.source, "--gamma", GAMMA, *budget, *more)

    def least_work(self, steps=None):
        """What any tool must do first: solve the model, step the simulator, or read the log."""
        if self.has_tables:
            return floors.quantecon(self.seen)
        if self.kind == "log":
            return floors.polars_reading(self.source)
        return floors.stepping(steps or self.size)

    def is_best(self, value):
        return value > (0.9999 * self.optimum if self.has_tables else 0.9 * BEST)


def load(case):
    if case.kind == "log":
        return Cell(case.process, lambda log: log.n_steps == case.size, case.least_work)
    nm.write_pomdp(case.model, path := case.folder / f"{case.size}.pomdp")
    return Cell(
        lambda: nm.load(path),
        lambda model: np.allclose(model.rewards, case.model.rewards),
        lambda: lambda: path.read_text().split(),
    )


def plan(case):
    return Cell(
        lambda: nm.plan(case.process()),
        lambda found: found.converged,
        case.least_work,
        case.arguments(steps=False),
    )


def _searching(case, function, is_right):
    """A search may stop early, so its floor takes only as many steps as it did."""
    taken = [None]

    def work():
        result = function(case.process(), steps=case.steps)
        taken[0] = getattr(result, "steps", None)
        return result

    def floor():
        if case.has_tables and taken[0]:
            learning = floors.c_loop(case.model, taken[0], case.folder)
            return floors.in_turn(case.least_work(), learning)
        return case.least_work(taken[0])

    return Cell(work, is_right, floor, case.arguments())


def check(case):
    wanted = "uniform" if case.kind == "model" else "not_uniform"
    return _searching(case, nm.check, lambda verdict: verdict.status == wanted)


def discover(case):
    return _searching(case, nm.discover, lambda found: case.is_best(found.value))


def solve(case):
    return _searching(case, nm.solve, lambda found: case.is_best(found.value))


def learn(case):
    def is_right(result):
        if case.kind == "POMDP":
            return case.is_best(nm.evaluate(case.model, result.agent).value)
        if case.kind != "model":
            return result.agent.states == 3 and len(set(result.agent.policy[:3])) == 3
        peer = nm.Agent(result.agent.state, floor()())
        ours, theirs = (nm.evaluate(case.model, each).value for each in (result.agent, peer))
        return ours > theirs - 0.05 * case.optimum

    def floor():
        if case.has_tables:
            return floors.c_loop(case.model, case.steps, case.folder)
        return case.least_work()

    return Cell(
        lambda: nm.learn(case.process(), case.state, case.steps),
        is_right,
        floor,
        case.arguments("--state", case.state),
    )


def evaluate(case):
    case.agent.save(path := case.folder / f"{case.kind}-{case.size}.npz")
    episodes = case.size // Kitchen.STEPS if case.kind == "simulator" else None

    def floor():
        if case.kind == "POMDP":  # The agent serves what was ordered, as if it saw the state.
            return floors.sparse_solve(case.model, case.model.rewards.argmax(axis=1))
        if case.kind == "model":
            return floors.sparse_solve(case.model, case.agent.policy)
        return case.least_work()

    def is_right(earned):
        return np.isclose(earned.value, floor()()) if earned.exact else case.is_best(earned.value)

    return Cell(
        lambda: nm.evaluate(case.process(), case.agent, episodes),
        is_right,
        floor,
        case.arguments(path, *(("--episodes", episodes) if episodes else ()), steps=False),
    )


def aggregate(case):
    return Cell(
        lambda: nm.aggregate(case.process(), 1.0),
        lambda merged: merged.loss <= 1.0,
        case.least_work,
        case.arguments("--epsilon", 1.0, steps=False),
    )


def sequentialize(case):
    if case.kind == "simulator":
        return Cell(
            lambda: nm.learn(nm.sequentialize(case.process()), steps=case.size),
            lambda result: result.steps == case.size,
            lambda: floors.stepping(case.size // 2),
        )
    if case.kind == "log":
        return Cell(
            lambda: nm.sequentialize(case.process()),
            lambda log: log.n_steps == 2 * case.size,
            case.least_work,
        )
    return Cell(
        lambda: nm.sequentialize(case.process()),
        lambda model: model.n_states == 3 * case.size,
        lambda: lambda: case.model.transitions[np.arange(case.model.rewards.size)],
    )


def state_wrapper(case):
    env = nm.wrappers.StateObservation(Kitchen(), MEMORY)
    return Cell(
        floors.stepping(case.size, env),
        lambda _: env.reset()[0] == env.unwrapped.ordered,
        case.least_work,
    )


def digit_wrapper(case):
    env = nm.wrappers.SequentialActions(Kitchen(), GAMMA)
    return Cell(floors.stepping(2 * case.size, env), lambda _: env.digits == 2, case.least_work)


def step(case):
    rng, agent = np.random.default_rng(0), case.agent
    if case.kind == "model":
        seen = rng.integers(0, case.size, CALLS).tolist()
    elif case.kind == "log":
        seen = inputs.kitchen_log(case.size)["dish", "bell", "weather"].to_dicts()
    else:
        seen = list(rng.integers(0, [3, 2, 4], (case.size, 3)))

    def act():
        agent.reset(seen[0])
        for observation in seen:
            action = agent.step(observation, 0.0)
        return action

    def is_right(action):
        if case.kind == "model":
            return action == agent.q[seen[-1]].argmax()
        if case.kind == "log":
            ordered = [each["dish"] for each in seen if each["bell"] == "ring"][-1]
            return agent.state.interface.actions.index(
                ordered
            ) == agent.state.interface.actions.index(action)
        return action == [each[0] for each in seen if each[1]][-1]

    states = seen if case.kind == "model" else [0] * len(seen)
    return Cell(act, is_right, lambda: floors.looking_up(agent.q, states))


def save(case):
    agent, path = case.agent, case.folder / "saved.npz"

    def work():
        agent.save(path)
        return nm.Agent.load(path)

    def plainly():
        np.savez(path, q=agent.q)
        return np.load(path)["q"]

    return Cell(work, lambda loaded: np.array_equal(loaded.q, agent.q), lambda: plainly)


def report(case):
    result, path = nm.solve(case.process(), steps=case.steps), case.folder / "report.html"
    return Cell(lambda: result.report(path), lambda _: path.stat().st_size, floors.one_figure)


_PLAYED = {"simulator": "its steps", "log": "Polars"}
_KINDS = ("model", *_PLAYED)


def _on_tables(peer):
    return dict.fromkeys(MODELS, peer)


CELLS = {
    load: _on_tables("`str.split`") | {"log": "Polars"},
    plan: _on_tables("QuantEcon"),
    check: _on_tables("QuantEcon") | _PLAYED,
    discover: _on_tables("QuantEcon") | _PLAYED,
    learn: _on_tables("C") | _PLAYED,
    solve: _on_tables("QuantEcon and C") | _PLAYED,
    evaluate: _on_tables("SciPy's BiCGSTAB") | _PLAYED,
    aggregate: _on_tables("QuantEcon"),
    sequentialize: {"model": "SciPy's row copy"} | _PLAYED,
    state_wrapper: {"simulator": "its steps"},
    digit_wrapper: {"simulator": "its steps"},
    step: dict.fromkeys(_KINDS, "NumPy's `argmax`"),
    save: dict.fromkeys(_KINDS, "`np.savez`"),
    report: dict.fromkeys(_KINDS, "one Matplotlib figure"),
}
"""For each cell: the kinds of process that it applies to, and the peer or floor for each."""
