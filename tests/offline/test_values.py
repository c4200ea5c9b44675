from dataclasses import replace

import logged_tasks as tasks
import numpy as np
import pytest

import nonmarkov as nm
from nonmarkov.offline.chain import Chain, flow
from nonmarkov.offline.episodes import Episodes
from nonmarkov.offline.study import Study
from nonmarkov.processes.log import Log
from nonmarkov.progress import Deadline


def exact(world, policy):
    """Of acting on the last observation, by counting every step up to the cut."""
    rows, chosen = np.arange(len(world.shows)), np.asarray(policy)[world.shows]
    present, total = world.start, 0.0
    for age in range(world.length):
        total += world.gamma**age * present @ world.pays[rows, chosen]
        present = present @ world.moves[rows, chosen]
    return total


def agent_for(log, policy):
    return nm.Agent(nm.states.parse("obs").bind(log.interface), np.eye(log.actions.size)[policy])


def test_a_chains_value_and_derivatives():
    rng = np.random.default_rng(0)
    moves, rewards = rng.dirichlet(np.ones(4), 3)[:, :3], rng.normal(size=3)
    discounts, start = rng.uniform(0.5, 1, 6), np.array([0.2, 0.8, 0])

    def value(moves):
        weights = np.append(1, discounts.cumprod())
        return sum(
            weights[t] * start @ np.linalg.matrix_power(moves, t) @ rewards for t in range(6)
        )

    found = flow(Chain(*np.divmod(np.arange(9), 3), moves.ravel(), rewards, start), discounts)
    assert [found.gains.sum(), found.occupancy @ rewards, found.values @ start] == pytest.approx(
        [value(moves)] * 3
    )
    slopes = [
        (value(moves + 1e-7 * step.reshape(3, 3)) - value(moves)) / 1e-7 for step in np.eye(9)
    ]
    assert found.worth == pytest.approx(slopes, abs=1e-5)


@pytest.mark.parametrize(
    ("make", "settings", "flags"),
    [
        (tasks.markov_world, {"gamma": 0.99, "length": 12}, True),
        (tasks.markov_world, {"gamma": 1.0, "ending": 0.15}, True),
        (tasks.markov_world, {"gamma": 1.0, "ending": 0.15}, False),
        (tasks.uniform_world, {"length": 20}, True),
        (tasks.hidden_world, {"length": 20}, True),
    ],
)
def test_intervals_cover_a_poor_agents_true_value(make, settings, flags):
    covered, widths = 0, []
    for seed in range(4):
        world = make(seed, **settings)
        log = world.log(tasks.by_habit, 4000, seed, flags)
        policy = np.random.default_rng(seed).integers(0, log.actions.size, log.observations.size)
        low, high = nm.evaluate(log, agent_for(log, policy)).interval
        covered += low <= exact(world, policy) <= high
        widths.append(high - low)
    assert covered >= 3
    assert min(widths) < 4


def test_a_confounding_memory_does_not_fool_it():
    """The logger remembers a cue that the agent's state lacks, and nearly always matches it."""
    rng = np.random.default_rng(0)
    cue, slips = rng.integers(0, 2, 3000), rng.random(3000) < 0.1
    seen = np.column_stack([cue, np.full(3000, 2)]).ravel()
    done = np.column_stack([rng.integers(0, 2, 3000), cue ^ slips]).ravel()
    paid = np.column_stack([np.zeros(3000), ~slips]).ravel()
    log = Log.from_arrays(seen, done, paid, seen == 2, gamma=1)
    learned = nm.learn(log)
    assert learned.q[2].min() > 0.85
    assert learned.interval[0] < 0.5 < learned.interval[1] < 0.6
    assert learned.comparison == "worse"
    assert learned.behaviour_value == pytest.approx(1 - slips.mean())


def test_a_final_outcome_that_every_step_adds_to():
    rng = np.random.default_rng(0)
    seen, done = rng.integers(0, 2, (2, 600, 25))
    paid = np.zeros((600, 25))
    paid[:, -1] = (seen == done).mean(axis=1)
    log = Log.from_arrays(seen.ravel(), done.ravel(), paid.ravel(), paid.ravel() > 0, gamma=1)
    result = nm.evaluate(log, agent_for(log, [0, 1]))
    assert result.interval[0] < 1 < result.interval[1] < 1.35
    assert result.comparison == "better"


def test_values_count_to_the_cut_and_tables_look_past_it():
    steps = np.arange(4500)
    log = Log.from_arrays(0 * steps, steps % 7 % 2, 1 + 0 * steps, truncated=steps % 90 == 89)
    result = nm.learn(log)
    assert [result.value, result.behaviour_value] == pytest.approx([100 * (1 - 0.99**90)] * 2)
    assert result.episode_return == pytest.approx(90)
    assert result.q == pytest.approx(100, abs=1e-3)
    assert result.comparison == "indistinguishable"
    assert any("count to the cut" in note for note in result.notes)


def test_one_long_episode_is_valued_in_blocks():
    world = tasks.markov_world(1, length=8000)
    result = nm.learn(world.log(tasks.at_random, 8000))
    truth = exact(replace(world, length=200), result.agent.policy)
    assert result.interval[0] < truth < result.interval[1]
    assert result.comparison == "better"
    assert any("blocks" in note for note in result.notes)


def test_a_memory_that_only_repeats_the_observation_is_no_cause():
    for seed in (153, 154, 171):
        world = tasks.markov_world(seed, noise=8.0)
        log = world.log(tasks.nearly_best(world), seed=seed)
        assert Study(log, Episodes.of(log), Deadline(None), 0, nm.load).context.causes == ("obs",)


def test_luck_in_learning_is_not_reported_as_a_gain():
    rng = np.random.default_rng(0)
    seen, done = rng.integers(0, 40, 4000), rng.integers(0, 4, 4000)
    log = Log.from_arrays(seen, done, rng.normal(size=4000), np.ones(4000))
    learned = nm.learn(log)
    assert learned.q.max(axis=1).mean() > 0.2
    for result in (learned, nm.evaluate(log, learned.agent)):
        assert result.interval[0] < 0 < result.interval[1]
        assert (result.comparison, result.held_out_steps) == ("indistinguishable", 1600)


def test_an_agent_that_the_log_never_followed_has_no_known_value():
    steps = np.arange(1000)
    log = Log.from_arrays(steps % 2, steps % 2, 1 + 0 * steps, truncated=steps % 10 == 9)
    assert nm.evaluate(log, agent_for(log, [1, 1])).interval == (-np.inf, np.inf)
    assert nm.evaluate(log, agent_for(log, [0, 1])).value == pytest.approx(100 * (1 - 0.99**10))


def test_an_agent_that_opens_unobserved_is_valued_on_its_models_log():
    agent = nm.learn("t-maze:2", "obs, first(obs)").agent
    table = nm.record("t-maze:2", agent, steps=3000, exploration=0.3)
    low, high = nm.evaluate(table, agent).interval
    assert high - 0.1 < low <= nm.evaluate("t-maze:2", agent).value <= high
    with pytest.raises(nm.InputError, match="the log's episodes do not"):
        nm.evaluate(table.drop_nulls("obs"), agent)
