"""Built-in processes. `nonmarkov.load` knows each by its name, with hyphens."""

from collections.abc import Callable

from nonmarkov.problems.keys import keys
from nonmarkov.problems.non_markov_reward import non_markov_reward
from nonmarkov.problems.ordering import ordering
from nonmarkov.problems.pricing import pricing
from nonmarkov.problems.random_mdp import random_mdp
from nonmarkov.problems.sysadmin import sysadmin
from nonmarkov.problems.t_maze import t_maze
from nonmarkov.problems.tiger import tiger
from nonmarkov.problems.urn import urn
from nonmarkov.processes.process import Process

__all__ = [
    "keys",
    "non_markov_reward",
    "ordering",
    "pricing",
    "random_mdp",
    "sysadmin",
    "t_maze",
    "tiger",
    "urn",
]

BUILT_IN: dict[str, Callable[..., Process]] = {
    name.replace("_", "-"): globals()[name] for name in __all__
}
