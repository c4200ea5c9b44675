import copy
import itertools
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env

import nonmarkov as nm
from nonmarkov.wrappers import SequentialActions

ACTIONS = [
    spaces.Discrete(1, start=4),
    spaces.Discrete(3, start=-1),
    spaces.MultiDiscrete([7, 3, 1, 2]),
    spaces.MultiDiscrete([[2, 3], [3, 1]], start=[[0, -2], [1, 1]]),
    spaces.MultiBinary(3),
    spaces.Box(-0.1, 0.3, (1,)),
    spaces.Box(0, 2, (2,), dtype=np.int16),
    spaces.Tuple([spaces.Discrete(3), spaces.Box(0, 1, (), dtype=np.float64)]),
    spaces.Dict(a=spaces.Discrete(3), b=spaces.Dict(c=spaces.MultiBinary(2))),
]
OBSERVATIONS = [
    *ACTIONS,
    spaces.Discrete(10**6, start=1),
    spaces.Box(-np.inf, np.inf, (2, 2), dtype=np.float64),
    spaces.Box(0, 255, (36, 36, 3), dtype=np.uint8),
    spaces.Dict(a=spaces.Tuple([spaces.MultiDiscrete([2, 3]), spaces.Box(0, 1, ())])),
    spaces.Text(4),
    spaces.Sequence(spaces.Discrete(3)),
    spaces.OneOf([spaces.Discrete(2), spaces.Box(0, 1)]),
]


class Recorder(gymnasium.Env):
    def __init__(self, actions, observations=None, mask=None):
        self.action_space = copy.deepcopy(actions)
        self.observation_space = copy.deepcopy(
            spaces.Discrete(3) if observations is None else observations
        )
        self.info = {} if mask is None else {"action_mask": mask}
        self.sent = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(1000)))
        return self.observation_space.sample(), self.info

    def step(self, action):
        assert self.action_space.contains(action)
        self.sent.append(action)
        return self.observation_space.sample(), 1.0, False, False, self.info


def play_every_word(env):
    """The actions sent by words that the masks offer, and by all words, each as a flat tuple."""
    offered, every = [], []
    for word in itertools.product(range(env.code.base), repeat=env.digits):
        info, is_offered = env.reset()[1], True
        for digit in word:
            assert info["action_mask"].any()
            assert env.action_masks().tolist() == info["action_mask"].tolist()
            is_offered &= bool(info["action_mask"][digit])
            info = env.step(digit)[4]
        every.append(tuple(env.code.actions.flatten(env.unwrapped.sent[-1])))
        offered += every[-1:] * is_offered
    return sorted(offered), every


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("observations", OBSERVATIONS, ids=str)
@pytest.mark.parametrize("actions", ACTIONS, ids=str)
def test_check_env_passes(actions, observations):
    env = SequentialActions(Recorder(actions, observations), 0.9, base=3)
    check_env(env, skip_render_check=True)
    for _ in range(2 * env.digits):
        assert env.observation_space.contains(env.step(env.action_space.sample())[0])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_it_can_be_made_again_from_its_spec_and_copied():
    env = SequentialActions(gymnasium.make("Taxi-v4"), 0.9, base=3, max_episode_steps=5)
    check_env(env, skip_render_check=True)
    again = gymnasium.make(env.spec)
    np.testing.assert_equal(again.reset(seed=1), env.reset(seed=1))
    twin = copy.deepcopy(env)
    np.testing.assert_equal(twin.step(1), env.step(1))


@pytest.mark.parametrize("make", [nm.codes.positional, nm.codes.gray])
@pytest.mark.parametrize("base", [2, 3])
@pytest.mark.parametrize("actions", ACTIONS, ids=str)
def test_masks_offer_each_action_once_and_padding_is_a_duplicate(actions, base, make):
    code = make(actions, base, precision=0.1)
    offered, every = play_every_word(SequentialActions(Recorder(actions), 0.9, code=code))
    assert len(set(offered)) == len(offered) == code.size
    words = itertools.product(range(base), repeat=code.digits)
    assert every == [tuple(code.actions.flatten(code.decode(word))) for word in words]


def test_the_environment_moves_and_pays_on_the_last_digit():
    env = SequentialActions(Recorder(spaces.MultiDiscrete([10] * 20)), 0.9)
    assert (env.digits, env.code.size) == (80, 10**20)
    assert env.gamma**80 == pytest.approx(0.9)
    env.reset()
    assert [env.step(digit)[1] for digit in [0, 1, 1, 1] * 20] == [0] * 79 + [1]
    assert [action.tolist() for action in env.unwrapped.sent] == [[7] * 20]


def test_observations_are_fresh_and_tell_prefixes_apart():
    env = SequentialActions(Recorder(spaces.Discrete(27), spaces.Discrete(1)), 0.9, base=3)
    seen = []
    for word in itertools.product(range(3), repeat=3):
        seen += [env.reset()[0], *(env.step(digit)[0] for digit in word)]
    assert len({observation.tobytes() for observation in seen}) == 1 + 3 + 9
    assert env.unwrapped.info == {}


@pytest.mark.parametrize("flatten", [True, False])
def test_a_reused_observation_array_is_copied(flatten):
    buffer, box = np.zeros(1, dtype=np.float32), spaces.Box(0, 9)
    inner = gymnasium.wrappers.TransformObservation(
        Recorder(spaces.Discrete(4)), lambda _: np.add(buffer, 1, out=buffer), box
    )
    env = SequentialActions(inner, 0.9, flatten=flatten)
    seen = [env.reset()[0], *(env.step(0)[0] for _ in range(4))]
    parts = seen if flatten else [observation["observation"] for observation in seen]
    assert [part[0] for part in parts] == [1, 1, 2, 2, 3]
    assert not np.shares_memory(parts[0], parts[1])


def test_limits_count_real_steps():
    limited = gymnasium.wrappers.TimeLimit(Recorder(spaces.Discrete(8)), 2)
    for env in (
        SequentialActions(limited, 0.9),
        SequentialActions(Recorder(spaces.Discrete(8)), 0.9, max_episode_steps=2),
    ):
        env.reset()
        env.step(1)
        env.reset()
        assert [env.step(0)[3] for _ in range(6)] == [False] * 5 + [True]
        assert env.unwrapped.sent == [0, 0]


def test_a_limit_outside_never_sends_half_an_action():
    env = gymnasium.wrappers.TimeLimit(SequentialActions(Recorder(spaces.Discrete(8)), 0.9), 5)
    for digit in (1, 0):
        env.reset()
        assert [env.step(digit)[3] for _ in range(5)] == [False] * 4 + [True]
    assert env.unwrapped.sent == [7, 0]


SPACE = spaces.MultiDiscrete([5, 1, 3])
EVERY = list(itertools.product(range(5), [0], range(3)))
CODES = [
    nm.codes.positional(SPACE),
    nm.codes.gray(SPACE, 3, order=[2, 0, 1]),
    nm.codes.custom(SPACE, lambda a: (a[2] + 1, 4 - a[0]), lambda w: (4 - w[1], 0, w[0] - 1), 5),
]


@pytest.mark.parametrize("code", CODES, ids=str)
@pytest.mark.parametrize("seed", range(5))
def test_flat_masks_are_followed_and_enforced(code, seed):
    mask = np.random.default_rng(seed).permutation(15) <= seed
    offered, every = play_every_word(SequentialActions(Recorder(SPACE, mask=mask), 1, code=code))
    assert offered == list(itertools.compress(EVERY, mask)) == sorted(set(every))


@pytest.mark.parametrize("code", CODES, ids=str)
@pytest.mark.parametrize(
    "mask",
    [
        ([0, 1, 0, 0, 1], [1], [1, 0, 1]),
        [np.int8([0, 1, 0, 0, 1]), None, np.int8([1, 0, 1])],
        np.array([0, 1, 0, 0, 1, 1, 1, 0, 1]),
    ],
)
def test_masks_for_each_field_are_followed_and_enforced(code, mask):
    offered, every = play_every_word(SequentialActions(Recorder(SPACE, mask=mask), 1, code=code))
    assert offered == [(1, 0, 0), (1, 0, 2), (4, 0, 0), (4, 0, 2)] == sorted(set(every))


def test_a_mask_may_be_nested_like_the_action():
    mask = {"a": [0, 0, 1], "b": {"c": ([1, 0], None)}}
    offered, _ = play_every_word(SequentialActions(Recorder(ACTIONS[-1], mask=mask), 0.9))
    assert offered == [(2, 0, 0), (2, 0, 1)]


def test_the_environments_own_method_gives_flags_for_each_field():
    inner = Recorder(spaces.MultiDiscrete([2, 2]))
    inner.action_masks = lambda: [True, False, True, True]
    assert play_every_word(SequentialActions(inner, 0.9))[0] == [(0, 0), (0, 1)]


def test_a_mask_changed_in_place_is_read_again():
    mask = np.int8([1, 0, 0, 0])
    env = SequentialActions(Recorder(spaces.Discrete(4), mask=mask), 0.9)
    assert play_every_word(env)[0] == [(0,)]
    mask[:] = 0, 0, 1, 0
    assert play_every_word(env)[0] == [(2,)]


@pytest.mark.parametrize("base", [2, 3])
def test_a_digit_is_offered_only_if_it_can_be_completed(base):
    def rising(observation, chosen):
        return np.arange(1, 6) > chosen[-1] if chosen else None

    space = spaces.MultiDiscrete([5, 5, 5], start=[1, 1, 1])
    inner = Recorder(space, mask=(None, [1, 1, 0, 1, 1], None))
    offered, every = play_every_word(SequentialActions(inner, 0.9, base, mask=rising))
    legal = [action for action in itertools.combinations(range(5), 3) if action[1] != 2]
    assert offered == legal == sorted(set(every))


def test_an_empty_mask_is_a_fault_only_while_the_episode_goes_on():
    inner = Recorder(spaces.Discrete(2), mask=np.ones(2))
    env = SequentialActions(inner, 0.9, max_episode_steps=1)
    env.reset()
    inner.info["action_mask"] = np.zeros(2)
    assert env.step(0)[3]
    with pytest.raises(nm.InputError, match="allows no action"):
        env.reset()


def test_bad_input_is_named():
    def wrapped(actions=SPACE, gamma=0.9, flags=None, **options):
        env = SequentialActions(Recorder(actions, mask=flags), gamma, **options)
        env.reset()
        return env

    for call, message in [
        (lambda: wrapped(gamma=0), "above 0"),
        (lambda: wrapped(spaces.Box(-np.inf, 0)), "bounded"),
        (lambda: wrapped(spaces.Box(0, 1), code=nm.codes.gray(spaces.Box(0, 2))), "other actions"),
        (lambda: wrapped(flags=[1, 0]), "needs 9 flags"),
        (lambda: wrapped(spaces.Discrete(2), flags=[0, -np.inf]), "true and false"),
        (lambda: wrapped(mask=lambda observation, chosen: [1] * 5), r"after \(0,\)"),
        (lambda: wrapped().step(2), "not a digit"),
        (lambda: wrapped().step(np.array([0, 1])), "not a digit"),
    ]:
        with pytest.raises(nm.InputError, match=message):
            call()
    with pytest.raises(gymnasium.error.ResetNeeded):
        SequentialActions(Recorder(SPACE), 0.9).step(0)


def test_importing_it_does_not_import_numba():
    program = "import sys, nonmarkov as nm; nm.wrappers, nm.codes; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(5, start=-2),
        spaces.MultiDiscrete([[3, 1], [2, 4]], start=[[-1, 5], [0, 2]]),
    ],
)
def test_one_hot_observations_are_laid_out_as_gymnasium_does(space):
    env = gymnasium.Env()
    env.observation_space, env.action_space = space, spaces.Discrete(2)
    wrapped = nm.wrappers.SequentialActions(env, gamma=0.9)
    space.seed(0)
    for seen in [space.sample() for _ in range(20)]:
        env.reset = lambda seen=seen, **settings: (seen, {})
        assert wrapped.reset()[0].tolist() == [*spaces.flatten(space, seen), 1]
    env.reset = lambda **settings: (space.sample() + 9, {})
    with pytest.raises(nm.InputError, match="is not in"):
        wrapped.reset()


def test_a_loaded_wrapper_has_the_time_limit_that_will_cut_it():
    wrapped = SequentialActions(gymnasium.make("FrozenLake-v1"), gamma=0.9)
    assert nm.load(wrapped, tables=False).time_limit == 200
    assert nm.load(gymnasium.wrappers.TimeLimit(wrapped, 30), tables=False).time_limit == 30
