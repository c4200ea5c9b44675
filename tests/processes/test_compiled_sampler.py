import numpy as np

import nonmarkov as nm
from nonmarkov.processes.compiled_sampler import Compiled, compiled


def test_a_copy_shares_compiled_code_until_a_variable_that_it_reads_changes():
    pay = np.ones(1)

    def step(memory, action, rng):
        return 0, pay[0], True

    simulator = nm.Simulator(step, observations=1, actions=1)
    code = compiled(simulator.with_gamma(0.5))
    assert isinstance(code, Compiled)
    assert compiled(simulator.with_gamma(0.9)) is code
    pay[0] = 3
    assert nm.learn(simulator, steps=1000, gamma=0.9).agent.q.max() > 2.9
