import gymnasium
import memory_tasks as tasks
import numpy as np
import pytest

import nonmarkov as nm
from nonmarkov.experience.search import Search
from nonmarkov.report.data import as_json
from nonmarkov.report.text import as_text


class Counted(gymnasium.Wrapper):
    steps = 0

    def step(self, action):
        self.steps += 1
        return self.env.step(action)


def played(env, agent, episodes=30):
    """The mean return, by a loop that shares nothing with the search."""
    total = 0.0
    for seed in range(episodes):
        action, is_over = agent.reset(env.reset(seed=seed)[0]), False
        while not is_over:
            seen, reward, terminated, truncated, _ = env.step(action)
            total, is_over = total + reward, terminated or truncated
            action = agent.step(seen, reward)
    return total / episodes


@pytest.mark.parametrize(
    ("env", "parts"),
    [
        (tasks.echo(11, 5), {"lag(obs, 11)"}),
        (tasks.parity(), {"count(obs == 2) % 2"}),
        (tasks.exclusive_or(), {"lag(obs, 2)", "lag(obs, 5)"}),
        (tasks.echo(2, length=8, delayed=True), {"lag(obs, 2)"}),
        (tasks.Cluttered(), {"last(obs['colour'], where=obs['bell'] == 1)"}),
        (tasks.t_maze(20), {"obs", "first(obs)"}),
        (tasks.Quiz(lambda seen: seen.count(1) % 5, 3, 5), {"count(obs == 1) % 5"}),
        (tasks.Safe(20), {"obs"}),
        (tasks.Warehouse(newest=False), None),
        (tasks.Reversal(), None),
        (tasks.Arrears(), {"lag(obs, 2)"}),
        (tasks.TwoBells(), {"last(obs[0], where=obs[1] == 1 and obs[2] == 1)"}),
    ],
)
def test_it_finds_the_memory_and_no_more(env, parts):
    found = nm.discover(env, steps=100_000)
    assert played(env, found.agent) == pytest.approx(env.unwrapped.best)
    assert found.episode_return == pytest.approx(env.unwrapped.best)
    assert parts is None or set(found.state.parts) == parts


def test_a_reward_machine_gets_an_automaton_that_can_be_pasted_back(tmp_path):
    env = tasks.RewardMachine(4, nodes=8, labels=3, slip=0, paying=0)
    found = nm.discover(env, steps=100_000)
    assert "automaton" in str(found.state)
    assert found.episode_return >= 0.95 * env.best
    assert played(env, nm.learn(env, str(found.state), 50_000, gamma=0.9).agent) >= 0.9 * env.best
    found.agent.save(tmp_path / "agent.npz")
    assert played(env, nm.Agent.load(tmp_path / "agent.npz")) == found.episode_return


def test_an_automaton_reads_what_was_acted_on_and_has_no_spare_node():
    env = tasks.SignalMachine(1, nodes=5)
    found = nm.discover(env, steps=100_000)
    assert found.states <= 5 * 3
    assert played(env, found.agent, 500) == pytest.approx(env.best, abs=1)


def test_it_learns_the_stages_before_a_rare_reward():
    env = tasks.rounds()
    found = nm.discover(env, steps=200_000)
    assert "automaton(obs[0], obs[1]" in str(found.state)
    assert played(env, found.agent) == 1
    assert found.value > 0.99**26  # The shortest route has 23 steps, and 1 step in 10 slips.


def test_an_agent_that_only_avoids_costs_does_not_end_the_search():
    env = gymnasium.wrappers.TransformReward(tasks.HurriedMaze(3), lambda reward: -abs(reward))
    assert nm.discover(env, seconds=600).steps > 400_000


def test_two_long_lags_are_found_though_neither_helps_alone():
    def answer(seen):
        return seen[-12] ^ seen[-20] if len(seen) >= 20 else env.roll(2)

    env = tasks.Quiz(answer, 2, 2, length=60)
    assert set(nm.discover(env, steps=100_000).state.parts) == {"lag(obs, 11)", "lag(obs, 19)"}


def test_it_stops_early_though_the_rewards_are_a_matter_of_luck():
    env = tasks.RewardMachine(10, nodes=4)
    found = nm.discover(env, seconds=600)
    assert found.converged
    assert found.steps < 500_000
    assert found.episode_return > 0.98 * env.best


def test_it_heads_for_rewards_that_it_cannot_explain():
    env = tasks.HurriedMaze(25)
    assert played(env, nm.discover(env, steps=300_000).agent) == 1


def test_it_stops_early_when_even_the_best_step_costs():
    env = gymnasium.wrappers.TransformReward(tasks.echo(3), lambda reward: reward - 1)
    result = nm.solve(env)
    assert result.converged
    assert result.episode_return == pytest.approx(1 - 30)
    assert result.steps < 50_000


def test_the_shortest_path_so_far_is_not_taken_for_the_best_and_gets_no_memory():
    result = nm.solve(nm.load("CliffWalking-v1", tables=False), steps=100_000)
    assert (str(result.agent.state), result.episode_return) == ("obs", -13)


def test_a_bin_ends_where_the_reward_changes():
    quiz = tasks.Quiz(lambda seen: int(len(seen) > 2 and seen[-3] >= 630), 1000, 2)
    space = gymnasium.spaces.Box(0, 1, (1,))
    env = gymnasium.wrappers.TransformObservation(quiz, lambda n: np.float32([n / 1000]), space)
    found = nm.discover(env, steps=60_000)
    assert found.states == 3
    assert played(env, found.agent) > 0.98


def test_taxi_gets_no_memory_and_heeds_its_masks():
    result = nm.solve(nm.load("Taxi-v4", tables=False), steps=250_000)
    assert str(result.agent.state) == "obs"
    assert nm.evaluate("Taxi-v4", result.agent).value >= 0.98 * nm.plan("Taxi-v4").lower
    assert result.verdict.status == "undecided"


def test_bins_are_learned():
    result = nm.solve("CartPole-v1", steps=150_000)
    assert "bins(obs[" in str(result.agent.state)
    assert played(gymnasium.make("CartPole-v1"), result.agent, 10) > 150


def test_popgym():
    pytest.importorskip("popgym")
    result = nm.solve("popgym-AutoencodeEasy-v0")
    assert (result.episode_return, result.states) == (pytest.approx(1), 4)
    assert result.converged
    assert result.steps < 300_000


@pytest.mark.parametrize("steps", [1, 2, 3, 10, 100, 1000, 5000])
@pytest.mark.parametrize("function", [nm.check, nm.discover, nm.solve])
def test_steps_are_a_hard_budget(function, steps):
    env = Counted(tasks.echo(1, length=5))
    try:
        result = function(env, steps=steps)
    except nm.InputError as error:
        result, complaint = None, str(error)
    assert env.steps <= steps
    if result is None:
        assert steps < 10
        assert "steps" in complaint
    else:
        assert result.steps == env.steps
        assert as_text(result)
        assert as_json(result)


def test_a_seed_fixes_the_result():
    env = tasks.echo(1, noise=1)
    one, again, other = (nm.solve(env, steps=20_000, seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(one.agent.q, again.agent.q)
    assert one.value == again.value != other.value


def test_max_states_is_kept_and_the_frontier_rises():
    small, full = (nm.discover(tasks.exclusive_or(), most, steps=60_000) for most in (3, None))
    assert small.states <= 3 < full.states
    assert (np.diff([(point.states, point.value) for point in full.frontier], axis=0) > 0).all()
    assert full.frontier[-1].agent is full.agent


def test_the_given_state_is_judged_and_kept_if_best():
    result = nm.solve("keys", steps=50_000)
    assert result.verdict.status == "undecided"
    assert isinstance(result.agent.state.source, nm.states.Automaton)
    assert result.value == pytest.approx(3, abs=3 * (result.interval[1] - result.value))


def test_ctrl_c_keeps_the_best_so_far(monkeypatch):
    def interrupted(self):
        raise KeyboardInterrupt

    monkeypatch.setattr(Search, "simplify", interrupted)
    with pytest.raises(nm.Interrupted) as caught:
        nm.solve(tasks.parity(), steps=50_000)
    assert played(tasks.parity(), caught.value.result.agent) == pytest.approx(1)
    assert "Stopped early" in as_text(caught.value.result)


def test_continuous_actions_are_refused():
    with pytest.raises(nm.InputError, match="continuous actions"):
        nm.discover("Pendulum-v1")


def test_memory_combines_with_digits():
    env = Counted(tasks.Switches())
    result = nm.solve(env, steps=40_000)
    assert result.steps == env.steps <= 40_000
    assert "lag(obs, 2)" in str(result.agent.state)
    assert played(env, result.agent) > 0.8  # Without memory, about 0.7.
