import pytest

from fuzzing import PARSERS, is_accepted


@pytest.mark.parametrize("parser", PARSERS)
def test_every_input_is_used_or_refused(parser, tmp_path):
    outcomes = [is_accepted(parser, seed, tmp_path / "input") for seed in range(3000)]
    assert 50 < sum(outcomes) < 2000
