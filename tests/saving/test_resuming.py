"""A run that is stopped and resumed must equal one that never kept a checkpoint."""

import os
import random
import sqlite3
import weakref
from contextlib import closing
from dataclasses import replace

import gymnasium
import numpy as np
import pytest

import nonmarkov as nm
from nonmarkov.api import solving
from nonmarkov.learning import resuming, run
from nonmarkov.report.data import as_json
from nonmarkov.saving.checkpoint import Checkpoint


class Killed(BaseException):
    pass


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    return tmp_path / "checkpoint.db"


@pytest.fixture
def meter(monkeypatch):
    """Saves after every few slices, counts the steps taken, and dies at a chosen one."""

    class Meter:
        steps, last, clock = 0, np.inf, 0.0

        def monotonic(self):
            return self.steps

    def counting(sampler, tracker, table, learner, rules, until):
        if meter.steps >= meter.last:
            raise Killed
        before = learner.tally[0]["steps"].item()
        learn_until(sampler, tracker, table, learner, rules, until)
        meter.steps += learner.tally[0]["steps"].item() - before

    meter, learn_until = Meter(), run.learn_until
    monkeypatch.setattr(run, "learn_until", counting)
    monkeypatch.setattr(resuming, "time", meter)
    monkeypatch.setattr(resuming, "WORK_A_SAVE", 0)
    return meter


def killed_and_resumed(call, file, meter, monkeypatch):
    """The unbroken result, the resumed one, and the share of the steps that resuming took."""
    meter.steps = 0
    whole, total = call(None), meter.steps
    monkeypatch.setattr(resuming, "SHORTEST_PERIOD", total / 12)
    for _ in range(2):
        meter.steps, meter.last = 0, 0.42 * total
        with pytest.raises(Killed):
            call(file)
    meter.steps, meter.last = 0, np.inf
    return whole, call(file), meter.steps / total


def assert_same(one, other):
    assert as_json(one) == as_json(other)
    assert np.array_equal(one.tables, other.tables)
    assert np.array_equal(one.curve.q, other.curve.q)
    mine, theirs = (each.agent for each in (one, other))
    for name, array in getattr(mine, "arrays", dict)().items():
        assert np.array_equal(array, theirs.arrays()[name])
    assert list(map(mine.state.label, range(mine.states))) == list(
        map(theirs.state.label, range(mine.states))
    )


class Wearing(gymnasium.Env):
    """Carries state from one episode to the next, in each way that Python offers."""

    observation_space, action_space = gymnasium.spaces.Discrete(3), gymnasium.spaces.Discrete(2)

    def __init__(self, slip=0.3):
        self.slip, self.episodes, self.deck, self.own = slip, 0, [0, 1, 2], random.Random(1)

    def reset(self, seed=None):
        super().reset(seed=seed)
        if seed is not None:
            np.random.seed(seed)  # noqa: NPY002
        self.episodes += 1
        self.own.shuffle(self.deck)
        return self.deck[0], {}

    def step(self, action):
        slipped = self.np_random.random() < self.slip
        reward = action * (self.episodes // 500) + np.random.random()  # noqa: NPY002
        return self.deck[action ^ slipped], reward, self.own.random() < 0.2, False, {}


class Hiding(Wearing):
    def __init__(self):
        super().__init__()
        self.noise = (step % 7 for step in range(10**9))

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward + next(self.noise), *rest


class Masked(gymnasium.Env):
    observation_space = gymnasium.spaces.Discrete(3)
    action_space = gymnasium.spaces.MultiDiscrete([3, 3])

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return self.step([0, 0])[::4]

    def step(self, action):
        seen = int(self.np_random.integers(3))
        info = {"action_mask": np.arange(9) % 3 != seen}
        return seen, float(action[0] - action[1]), seen == 2, False, info


def in_python():
    def step(memory, action, rng):
        memory["seen"].append(action)
        return int(rng.integers(3)), float(sum(memory["seen"][-3:])), rng.random() < 0.05

    return nm.Simulator(step, observations=3, actions=2, gamma=0.9, memory={"seen": []})


def last_two(history):
    return tuple(history.observations[-2:])


def masked_model():
    rng = np.random.default_rng(0)
    mask = (rng.random((6, 5)) < 0.5) | np.eye(6, 5, dtype=bool) | (np.arange(6) == 5)[:, None]
    return nm.Model.from_arrays(
        rng.dirichlet(np.ones(6), (5, 6)), rng.random((6, 5)), 0.9, mask=mask
    )


CASES = {
    "threads": (lambda: "random-mdp", {"runs": 5, "threads": 2, "average": True, "steps": 50_000}),
    "lanes": (lambda: "tiger", {"state": "window(2)", "steps": 200_003, "exploration": (1, 0.1)}),
    "a map that grows": (lambda: "tiger", {"state": "window(7)", "runs": 2, "threads": 1}),
    "compiled simulator": (lambda: "keys", {}),
    "python simulator": (in_python, {"state": "obs, action"}),
    "python map": (lambda: "tiger", {"state": last_two, "runs": 2}),
    "environment": (Wearing, {"runs": 2}),
    "wrapped environment": (lambda: "CartPole-v1", {"state": "bins(obs[2], 6)"}),
    "environment in digits": (lambda: nm.sequentialize(Masked()), {}),
    "digit wrapper": (lambda: nm.wrappers.SequentialActions(Masked(), 0.9), {"state": "action"}),
    "exact digits": (masked_model, {"mode": "exact", "base": 2, "runs": 2, "average": True}),
    "exact digits, masked in python": (Masked, {"mode": "exact"}),
    "shared, falling back": (lambda: "random-mdp:states=3,actions=512", {"runs": 2, "steps": 9000}),
    "shared": (lambda: "pricing", {"mode": "shared", "steps": 4000}),
}


@pytest.mark.parametrize("case", CASES)
def test_resuming_gives_the_unbroken_result_without_redoing_it(case, file, meter, monkeypatch):
    make, settings = CASES[case]

    def call(checkpoint):
        return nm.learn(make(), **{"steps": 20_000} | settings, seed=3, checkpoint=checkpoint)

    whole, resumed, share = killed_and_resumed(call, file, meter, monkeypatch)
    assert_same(whole, resumed)
    assert share < 0.6
    meter.steps = 0
    assert_same(whole, call(file))
    assert meter.steps < 300


@pytest.mark.parametrize(("make", "mode"), [(Hiding, "flat"), (Masked, "shared")])
def test_what_no_snapshot_can_hold_is_done_again(make, mode, file, meter, monkeypatch):
    def call(checkpoint):
        return nm.learn(make(), steps=3000, mode=mode, checkpoint=checkpoint)

    whole, resumed, share = killed_and_resumed(call, file, meter, monkeypatch)
    assert resumed.q == pytest.approx(whole.q, rel=0 if mode == "flat" else 1e-9, abs=1e-12)
    assert share == 1


def test_what_fresh_memory_holds_does_not_sway_a_resumed_run(file, monkeypatch):
    """At first it holds just what the run will write there, the numbers of its states."""

    def learned(litter, checkpoint):
        def empty(shape, dtype=float):
            return np.resize(litter, shape).astype(dtype)

        monkeypatch.setattr(np, "empty", empty)
        return nm.learn("tiger", last_six, steps=1000, checkpoint=checkpoint)

    def last_six(history):
        return tuple(history.observations[-6:])

    learned(np.arange(1000), file)
    assert_same(learned([0], None), learned([0], file))


def test_an_environment_that_does_not_repeat_itself_is_refused(file):
    class Unseeded(Wearing):
        def step(self, action):
            return 0, np.random.default_rng().random(), False, False, {}

    nm.learn(Unseeded(), steps=1000, checkpoint=file)
    with pytest.raises(nm.InputError, match="Unseeded does not repeat what it did"):
        nm.learn(Unseeded(), steps=1000, checkpoint=file)


def test_a_change_too_small_for_the_first_steps_is_found_and_not_overwritten(file):
    nm.learn(Wearing(0.3), steps=20_000, checkpoint=file)
    with pytest.raises(nm.InputError, match="by step 20,000"):
        nm.learn(env := Wearing(0.3005), steps=20_000, checkpoint=file)
    assert env.slip == 0.3005


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"seed": 1}, "seed"),
        ({"steps": 2000, "average": True}, "steps, average"),
        ({"state": "obs, action"}, "state map"),
        ({"gamma": 0.5}, "process"),
        ({"process": "random-mdp:seed=1"}, "process"),
    ],
)
def test_another_runs_checkpoint_is_refused_by_name(file, change, named):
    call = {"process": "random-mdp", "steps": 1000, "checkpoint": file}
    nm.learn(**call)
    before = file.read_bytes()
    with pytest.raises(nm.InputError, match=f"checkpoint.db is from another run.* its {named}$"):
        nm.learn(**call | change)
    nm.learn(**call | {"steps": 1e3, "threads": 1})
    assert file.read_bytes() == before


def test_damage_is_refused_or_harmless(file):
    whole = nm.learn("random-mdp:states=5", steps=1000, checkpoint=file)
    data, refused, rng = file.read_bytes(), 0, np.random.default_rng(0)
    flipped = (
        data[:at] + bytes([data[at] ^ 0x55]) + data[at + 1 :]
        for at in rng.integers(len(data), size=40)
    )
    for damaged in (data[: len(data) // 2], b"not a checkpoint" * 9, *flipped):
        file.write_bytes(damaged)
        try:
            assert_same(whole, nm.learn("random-mdp:states=5", steps=1000, checkpoint=file))
        except nm.InputError as error:
            refused += str(file) in str(error)
    assert refused > 20


def test_other_formats_and_other_databases_are_refused(file, tmp_path):
    nm.learn("tiger", steps=10, checkpoint=file)
    for path, command, message in (
        (file, "PRAGMA user_version = 2", "format version 2"),
        (tmp_path / "mine.db", "CREATE TABLE mine (x)", "not a checkpoint"),
    ):
        (database := sqlite3.connect(path)).execute(command)
        database.close()
        with pytest.raises(nm.InputError, match=message):
            nm.learn("tiger", steps=10, checkpoint=path)
        assert path.exists()


def test_a_checkpoint_serves_one_run_at_a_time(file):
    with Checkpoint(file), pytest.raises(nm.InputError, match="in use by another run"):
        nm.learn("tiger", steps=10, checkpoint=file)


def same_solutions(one, other):
    return as_json(replace(one, seconds=0)) == as_json(replace(other, seconds=0))


def test_solve_keeps_its_search_its_verdict_and_its_learning(file, meter, monkeypatch):
    stages = []
    for name in ("discover", "check_model"):

        def counted(*arguments, name=name, stage=getattr(solving, name), **settings):  # noqa: B008
            stages.append(name)
            return stage(*arguments, **settings)

        monkeypatch.setattr(solving, name, counted)

    def call(checkpoint):
        stages.clear()
        return nm.solve("non-markov-reward", steps=300_000, checkpoint=checkpoint)

    whole, resumed, share = killed_and_resumed(call, file, meter, monkeypatch)
    assert same_solutions(whole, resumed)
    assert np.array_equal(whole.learned_agent.q, resumed.learned_agent.q)
    assert np.array_equal(whole.curve.reward, resumed.curve.reward)
    assert (share < 0.6, stages) == (True, [])


@pytest.mark.parametrize(
    ("source", "steps"), [("tiger", 10**5), ("keys", 10**4), ("pricing", 3000)]
)
def test_a_finished_solve_is_read_back_whole(source, steps, file, monkeypatch, tmp_path):
    first = nm.solve(source, steps=steps, checkpoint=file)
    for stage in ("api.solving.discover", "api.stepping.solve_by_stepping"):
        monkeypatch.setattr(f"nonmarkov.{stage}", lambda *_, **__: pytest.fail("done again"))
    again = nm.solve(source, steps=steps, checkpoint=file)
    assert same_solutions(first, again)
    again.agent.save(tmp_path / "agent.npz")
    values = [
        nm.evaluate(source, agent, 20).value
        for agent in (first.agent, nm.Agent.load(tmp_path / "agent.npz"))
    ]
    assert values[0] == values[1]


TOKEN = "a-secret-token"


def test_what_an_environment_only_reads_stays_out_of_the_file(file, meter, monkeypatch):
    monkeypatch.setenv("PASSWORD", "a-secret-word")

    class Calling(Wearing):
        def __init__(self):
            super().__init__()
            self.variables, self.keys = os.environ, {"a-secret-member"}
            self.records, self.pins = np.frombuffer(b"a-secret" * 4).copy(), [987654321]

        def step(self, action):
            self.headers = {"token": f"Bearer {TOKEN}", "keys": set(self.keys)}
            return super().step(action)

    def call(checkpoint):
        return nm.learn(Calling(), steps=20_000, checkpoint=checkpoint)

    whole, resumed, share = killed_and_resumed(call, file, meter, monkeypatch)
    assert_same(whole, resumed)
    assert share < 0.6
    for secret in (b"a-secret", b"a-secret".hex().encode(), b"987654321"):
        assert secret not in file.read_bytes()


class Touchy:
    def __getattr__(self, name):
        raise KeyError(name)

    def __call__(self):
        pass


ODD = {
    "dates": lambda: np.arange(3).astype("M8[D]"),
    "any attribute raises": Touchy,
    "a dead proxy": lambda: weakref.proxy(Touchy()),
    "a long number": lambda: 10**5000,
}


@pytest.mark.parametrize("name", ODD)
def test_no_object_in_an_environment_breaks_a_checkpoint(name, file):
    def call(checkpoint):
        (env := Wearing()).odd = ODD[name]()
        return nm.learn(env, steps=500, checkpoint=checkpoint)

    for _ in range(2):
        assert_same(call(None), call(file))


def test_a_full_disk_does_not_end_the_run(file):
    with Checkpoint(file) as full:
        full._db.execute("PRAGMA max_page_count = 1")
        kept = nm.learn("tiger", steps=1000, checkpoint=full)
        assert full.is_empty
    assert_same(kept, nm.learn("tiger", steps=1000))


def test_another_users_checkpoint_is_refused_unless_trusted(file, tmp_path, monkeypatch):
    first = nm.learn("tiger", steps=1000, checkpoint=file)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another user"))
    with pytest.raises(nm.InputError, match="not signed with your key"):
        nm.learn("tiger", steps=1000, checkpoint=file)
    monkeypatch.setenv("NONMARKOV_TRUST_CHECKPOINTS", "1")
    assert_same(first, nm.learn("tiger", steps=1000, checkpoint=file))


@pytest.mark.parametrize(
    "forgery",
    [
        "DELETE FROM chunks WHERE name = 'runs';"
        "INSERT INTO chunks SELECT * FROM other.chunks WHERE name = 'runs'",
        "DELETE FROM chunks WHERE place > 0",
        "CREATE TRIGGER again AFTER DELETE ON chunks BEGIN SELECT 1; END",
    ],
    ids=["another run's record", "half a record", "a trigger"],
)
def test_a_forged_checkpoint_is_refused(forgery, file, tmp_path):
    nm.learn("tiger", steps=1000, checkpoint=file)
    nm.learn("tiger", steps=2000, checkpoint=tmp_path / "other.db")
    with closing(sqlite3.connect(file)) as database:
        database.execute("ATTACH ? AS other", (str(tmp_path / "other.db"),))
        database.executescript(forgery)
    with pytest.raises(nm.InputError, match=r"not signed|damaged"):
        nm.learn("tiger", steps=1000, checkpoint=file)
