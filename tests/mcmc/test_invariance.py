import numpy as np
import pytest
from helpers import Linear

import dawf
from dawf.methods.mcmc.kernels import leaping_step, pcn_step, student_step, walk_step


def pcn_with(shrink=lambda step: np.sqrt(1 - step**2), log_ratio=lambda drop: drop):
    def kernel(chains, target, step, rng):
        noise = rng.standard_normal(chains.position.shape)
        proposal = target.evaluate(shrink(step) * chains.position + step * noise)
        accepted = dawf.metropolis(log_ratio(chains.potential - proposal.potential), rng)
        return chains.replace_where(accepted, proposal), accepted

    return kernel


@pytest.mark.parametrize("kernel", [pcn_step, student_step, walk_step, pcn_with()])
@pytest.mark.parametrize("step", [0.3, 1.0])
def test_right_kernels_keep_their_targets(kernel, step):
    assert dawf.invariance_test(kernel, step=step)


@pytest.mark.parametrize(
    "kernel",
    [
        pcn_with(shrink=lambda step: 1 - step**2),
        pcn_with(shrink=lambda step: np.sqrt(1 - 0.85 * step**2)),
        pcn_with(log_ratio=lambda drop: 0.85 * drop),
        pcn_with(log_ratio=lambda drop: np.nan_to_num(drop)),
        pcn_with(log_ratio=lambda drop: drop - np.inf),
    ],
    ids=["shrinks", "spreads a little", "too hot", "accepts NaN", "never moves"],
)
def test_wrong_kernels_fail(kernel):
    assert not dawf.invariance_test(kernel)


def test_leaps_keep_their_targets(monkeypatch):
    monkeypatch.setattr("dawf.methods.mcmc.kernels.LEAP_SHARE", 0.7)
    assert dawf.invariance_test(leaping_step)


def test_a_users_own_problem_and_draws_can_be_the_case():
    linear = Linear()
    exact = np.random.default_rng(0).multivariate_normal(linear.mean, linear.cov, 4000)
    white = np.linalg.solve(np.linalg.cholesky(linear.prior_cov), (exact - linear.prior_mean).T).T
    assert dawf.invariance_test(pcn_step, problem=linear.problem(), white=white)
    assert not dawf.invariance_test(pcn_step, problem=linear.problem(), white=1.3 * white)
