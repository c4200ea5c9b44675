import memory_tasks as tasks
import numpy as np
import pytest

import nonmarkov as nm
from nonmarkov.experience.lab import RANDOM, Lab
from nonmarkov.experience.racing import Contender, may_lose_much
from nonmarkov.progress import Deadline


@pytest.mark.parametrize(("episodes", "is_open"), [(20, True), (20_000, False)])
def test_a_tie_in_a_few_noisy_episodes_leaves_a_large_loss_open(episodes, is_open):
    lab = Lab(nm.load(tasks.echo(1)), 1_000, 0, Deadline(600))
    lab.play(lab.blind, RANDOM, 600)
    returns = np.tile([0.0, 2.0], (2, episodes // 2))  # Chance earns about 0.3.
    one, other = (Contender(lab.blind, (), None, returns.copy()) for _ in range(2))
    assert may_lose_much(lab, one, other) == is_open
