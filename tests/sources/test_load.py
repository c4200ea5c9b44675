import pytest

import nonmarkov as nm

USER_FILE = """
import nonmarkov as nm

maze = nm.problems.t_maze(2)

def make():
    return maze

def sign(history):
    return tuple(history.observations[1:2])
"""


def test_built_in_problems_take_settings():
    assert nm.load("t-maze:50").n_states == 105
    assert nm.load("Random_MDP:states=7, actions=2", gamma=0.3).rewards.shape == (7, 2)
    assert nm.load("keys", gamma=0.3).gamma == 0.3


def test_the_built_in_tiger_equals_the_public_one(corpus):
    ours, public = nm.load("tiger"), nm.load(corpus / "pomdp" / "tiger.95.pomdp")
    assert ours.rewards == pytest.approx(public.rewards)
    for table in ("transitions", "emissions"):
        assert getattr(ours, table).toarray() == pytest.approx(getattr(public, table).toarray())


def test_a_python_file_gives_processes_and_maps(tmp_path):
    (file := tmp_path / "mine.py").write_text(USER_FILE)
    assert nm.load(f"{file}:make").n_states == 9
    assert nm.learn(f"{file}:maze", f"{file}:sign", steps=2000).agent.states == 3
    with pytest.raises(nm.InputError, match="Did you mean 'maze'"):
        nm.load(f"{file}:mase")
    file.write_text("\n1 / 0")
    with pytest.raises(nm.InputError, match="line 2: ZeroDivisionError"):
        nm.load(f"{file}:maze")


def test_an_environment_says_which_discount_it_got():
    assert "gamma is 0.99" in nm.load("Blackjack-v1").notes[0]
    assert nm.load("Blackjack-v1", gamma=1).notes == ()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("tigre", "Did you mean 'tiger'"),
        ("FrozenLak-v1", "Did you mean 'FrozenLake-v1'"),
        ("Taxi-v1", "Taxi-v4"),
        ("missing.pomdp", "no such file"),
        ("missing.py:name", "no such file"),
        ("t-maze:lenght=3", "Did you mean 'length'"),
        ("t-maze:long", "must be a number"),
        ("t-maze:0", "at least 1"),
        ("", "not a file"),
        ("a:b:c", "a:b:c"),
        (42, "not int"),
    ],
)
def test_unknown_sources_are_explained(source, message):
    with pytest.raises(nm.InputError, match=message):
        nm.load(source)
