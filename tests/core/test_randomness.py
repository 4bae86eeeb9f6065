import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from dawf.core.normals import standard_normal
from dawf.core.randomness import Purpose, Stream, generator


def test_fast_normals_follow_the_normal_law_far_into_the_tails():
    numbers = standard_normal(generator(0, Purpose.DRAW), (20_000_000,))
    edges = np.concatenate([[-np.inf], np.linspace(-4.8, 4.8, 385), [np.inf]])
    counts, _ = np.histogram(numbers, edges)
    expected = numbers.size * np.diff(stats.norm.cdf(edges))
    assert stats.chisquare(counts, expected).pvalue > 1e-4
    assert abs(np.mean(numbers[1:] * numbers[:-1])) < 4.5 / np.sqrt(numbers.size)


def test_the_first_normals_of_successive_steps_are_independent():
    stream = Stream(0, Purpose.MOVE, 0)
    first = np.array([standard_normal(stream.at(step), (2,)) for step in range(40_000)])
    assert stats.kstest(first[:, 0], "norm").pvalue > 1e-4
    lagged = np.corrcoef(np.hstack([first[1:], first[:-1]]).T)
    assert np.abs(lagged - np.eye(4)).max() < 4.5 / np.sqrt(len(first))


@given(st.lists(st.integers(0, 2000), min_size=1, max_size=6))
def test_a_steps_numbers_do_not_depend_on_the_steps_before(steps):
    travelled = Stream(3, Purpose.MOVE, 1)
    for step in steps:
        travelled.at(step).integers(10, size=3, dtype=np.uint32)  # leaves half a word behind
        fresh = Stream(3, Purpose.MOVE, 1).at(step)
        assert travelled.at(step).integers(2**30, dtype=np.uint32) == fresh.integers(
            2**30, dtype=np.uint32
        )


def test_different_addresses_give_different_numbers():
    addresses = [(s, p, a, b) for s in (0, 1) for p in Purpose for a in range(3) for b in range(3)]
    assert len({generator(*address).random() for address in addresses}) == len(addresses)
