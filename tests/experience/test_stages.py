import numpy as np

from nonmarkov.experience.stages import _Attempts


def passes(letters, stages):
    rest = iter(letters)
    return all(any(letter in stage for letter in rest) for stage in stages)


def test_the_room_for_a_stage_is_that_of_trying_every_one():
    letters = np.random.default_rng(0).integers(5, size=600)
    spans = np.array([(first, first + first % 11) for first in range(0, 580, 12)])
    attempts = _Attempts(letters, 4, spans, spans)
    for stages in [(), ((1,),), ((2,), (2,)), ((0, 3), (1,), (2,))]:
        traces = [letters[first : last + 1] for first, last in spans]
        traces = [trace for trace in traces if passes(trace, stages)]
        expected = [
            [
                [passes(trace, (*stages[:at], (letter,), *stages[at:])) for trace in traces]
                for letter in range(4)
            ]
            for at in range(len(stages) + 1)
        ]
        assert np.any(expected)
        assert attempts.room(spans, stages).tolist() == expected
