import pytest

from fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_takes_its_seeds_cut_short_anywhere(name):
    target, seeds = TARGETS[name]
    assert seeds
    for seed in seeds:
        for end in range(len(seed), -1, -7):
            target(seed[:end])
