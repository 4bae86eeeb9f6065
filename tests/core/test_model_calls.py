import errno
import re
import subprocess

import numpy as np
import pytest

import dawf
from dawf.core.model import Model
from dawf.core.randomness import child
from dawf.core.variables import Variable

INPUTS = np.arange(10.0).reshape(5, 2)


def solve(function, rng=None):
    return Model(function, "forward", lambda flat: flat, Variable((2,))).solve(
        INPUTS, rng and (lambda _: child(rng))
    )


def test_a_batched_function_gets_batches_of_at_most_its_size():
    sizes = []

    @dawf.batched(size=2)
    def double(u):
        sizes.append(len(u))
        return 2 * u

    np.testing.assert_array_equal(solve(double).output, 2 * INPUTS)
    assert sizes == [2, 2, 1]


def test_a_batch_that_raises_costs_only_the_member_at_fault():
    def picky(u):
        if (u == 4).any():
            raise RuntimeError("four")
        return u, {"total": u.sum(axis=1)}

    solves = solve(dawf.batched(picky))
    assert list(solves.errors) == [2]
    np.testing.assert_array_equal(solves.derived["total"], [1, 5, np.nan, 13, 17])


def test_a_model_may_write_to_its_input_and_reuse_its_output():
    buffer = np.empty(2)

    def careless(u):
        buffer[:] = u
        u[:] = -1
        return buffer

    np.testing.assert_array_equal(solve(careless).output, np.arange(10).reshape(5, 2))
    assert INPUTS.min() == 0


def test_masked_output_is_not_taken_for_numbers():
    assert np.isnan(solve(lambda u: np.ma.masked_less(u, 1)).output[0, 0])


def test_each_solve_of_a_stochastic_model_has_its_own_generator():
    first, again = (solve(lambda u, rng: rng.random(2), np.random.default_rng(0)) for _ in "ab")
    assert np.unique(first.output).size == 10
    np.testing.assert_array_equal(first.output, again.output)


@pytest.mark.parametrize(
    "error",
    [
        MemoryError(),
        OSError(errno.ENOSPC, "full"),
        ConnectionResetError(),
        subprocess.CalledProcessError(-15, "solver"),
        subprocess.CalledProcessError(137, "solver"),
    ],
)
def test_a_solve_cut_short_from_outside_is_not_a_failure_even_if_wrapped(error):
    def interrupted(u):
        raise RuntimeError("the solver died") from error

    with pytest.raises(dawf.Stopped):
        solve(interrupted)


def test_a_solver_that_crashes_by_itself_is_a_failure():
    def crashes(u):
        raise subprocess.CalledProcessError(-11, "solver")

    assert len(solve(crashes).errors) == 5


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda u: u[:1], r"shape \(1,\), but must have shape \(2,\)"),
        (lambda u: None, "`return` missing"),
        (lambda u: u * 1j, "complex"),
    ],
)
def test_a_malformed_result_is_a_failure_that_names_its_cause(function, message):
    assert re.search(message, solve(function).errors[0].message)
