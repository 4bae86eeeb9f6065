import functools
from dataclasses import replace

import numpy as np
import pytest
from helpers import SIGMAS, Linear, assert_evidence, assert_moments, assert_same_bits, short_run
from scipy import stats

import dawf
from dawf.backends.local_cluster import local_client
from dawf.methods.mcmc.delayed import delayed
from dawf.methods.mcmc.gradient_kernels import mala_step
from dawf.methods.mcmc.kernels import pcn_step, student_step

SMALL, LARGE = Linear(), Linear(size=60, observations=12)
HAMILTONIAN = functools.partial(mala_step, leapfrog=5)


def smooth(linear, factor=1.0):
    matrix = factor * linear.matrix
    return dawf.differentiable(
        dawf.batched(lambda u: u @ matrix.T, size=500), adjoint=lambda u, v: v @ matrix
    )


@pytest.mark.parametrize(
    "kernel",
    [mala_step, HAMILTONIAN, delayed(pcn_step, 4), delayed(student_step, 2), delayed(mala_step, 2)],
    ids=["MALA", "Hamiltonian", "delayed pCN", "delayed Student", "delayed MALA"],
)
def test_every_exact_kernel_keeps_its_targets(kernel):
    assert dawf.invariance_test(kernel, step=0.4, steps=10)


def test_ula_does_not_and_says_so():
    assert not dawf.invariance_test(
        functools.partial(mala_step, adjusted=False), step=0.4, steps=10
    )
    with pytest.warns(dawf.DawfWarning, match="biased"):
        result = dawf.run(
            SMALL.problem(forward=smooth(SMALL)), dawf.MALA(adjusted=False, warmup=1000)
        )
    assert (result["sample_stats"]["misfit"].diff("draw") != 0).all()


@pytest.mark.parametrize(
    ("linear", "method", "parts"),
    [
        (SMALL, dawf.MALA(warmup=2500), {}),
        (SMALL, dawf.MALA(reference="prior", leapfrog=4, temperatures=5, thin=1, warmup=500), {}),
        (SMALL, dawf.PCN(thin=2, warmup=600, temperatures=5), {"surrogate": smooth(SMALL, 0.97)}),
        (SMALL, dawf.SMC(), {}),
        (SMALL, dawf.SMC(kernel="mala", leapfrog=3), {}),
        (SMALL, dawf.SMC(surrogate_steps=3), {"surrogate": smooth(SMALL, 0.97)}),
        (LARGE, dawf.MALA(thin=1, temperatures=3, ladder_from="reference", warmup=100), {}),
        (LARGE, dawf.PCN(thin=1, temperatures=24, warmup=300), {}),
        (LARGE, dawf.SMC(reference="ensemble"), {}),
    ],
)
def test_each_finds_the_exact_linear_posterior_and_evidence(linear, method, parts):
    result = dawf.run(linear.problem(forward=smooth(linear), **parts), method)
    assert_moments(result["posterior"]["u"][..., :3], linear.mean[:3], np.diag(linear.cov)[:3])
    if "evidence" in result:
        assert_evidence(result, linear.log_evidence)


def test_by_default_the_reference_suits_the_problem_and_is_recorded():
    def likelihood(u):
        return -(u[0] ** 2)

    problems = {
        "learnt": SMALL.problem(),
        "laplace": LARGE.problem(forward=smooth(LARGE)),
        "ensemble": LARGE.problem(),
        "prior": dawf.InverseProblem(prior=LARGE.problem().prior, log_likelihood=likelihood),
    }
    for reference, problem in problems.items():
        result = dawf.run(problem, dawf.PCN(thin=2))
        assert result.attrs["method"]["reference"] == reference
        if reference in ("laplace", "ensemble"):
            assert result["ladder"]["acceptance"].min() > 0.8
            assert_moments(
                result["posterior"]["u"][..., :3], LARGE.mean[:3], np.diag(LARGE.cov)[:3]
            )


def test_the_chain_stays_exact_about_a_reference_from_wrong_derivatives():
    forward = dawf.differentiable(
        lambda u: SMALL.matrix @ u, adjoint=lambda u, v: 0.5 * v @ SMALL.matrix
    )
    result = dawf.run(SMALL.problem(forward=forward), dawf.PCN(reference="laplace"))
    assert_moments(result["posterior"]["u"], SMALL.mean, np.diag(SMALL.cov))


def test_far_chains_leap_in_although_the_surrogate_errs_most_out_there():
    def bounded(gain):
        return dawf.batched(lambda u: gain * np.tanh(u), size=500)

    problem = dawf.InverseProblem(
        prior=dawf.Gaussian(sd=np.ones(40)),
        forward=bounded(1),
        surrogate=bounded(1.02),
        data=np.zeros(40),
        noise=dawf.Gaussian(sd=0.01),
    )
    result = dawf.run(problem, dawf.PCN(warmup=300, draws=600, thin=1, surrogate_steps=2))
    assert_moments(result["posterior"]["u"], 0, 1e-4)


@pytest.mark.parametrize("method", [dawf.PCN, dawf.MALA])
def test_a_step_asks_for_all_the_rungs_at_once(method):
    sizes = []

    def forward(u):
        sizes.append(len(u))
        return u @ LARGE.matrix.T

    model = dawf.differentiable(
        dawf.batched(forward, size=5), adjoint=lambda u, v: v @ LARGE.matrix
    )
    settings = {"chains": 1, "temperatures": 5, "thin": 1, "warmup": 0, "reference": "ensemble"}
    calls = []
    for draws in (100, 200):
        sizes.clear()
        short_run(LARGE.problem(forward=model), method(draws=draws, **settings))
        calls.append(len(sizes))
    assert calls[1] - calls[0] < 120


def test_a_surrogates_failures_cut_nothing_off():
    def cheap(u):
        return SMALL.matrix @ u if u[0] < SMALL.mean[0] + 0.5 else 1 / 0

    result = short_run(
        SMALL.problem(surrogate=cheap), dawf.PCN(thin=2, warmup=1500, surrogate_steps=3)
    )
    assert_moments(result["posterior"]["u"], SMALL.mean, np.diag(SMALL.cov))
    assert "of the surrogate" in result.attrs["summary"][-1]


def test_smcs_evidence_errs_by_about_its_standard_error_and_allows_for_failures():
    # Half of the prior is cut off along a direction that the data say nothing of.
    prior = dawf.Independent({"u": SMALL.problem().prior, "side": stats.norm()})
    forward = dawf.batched(
        lambda p: np.where(p["side"][:, None] > 0, p["u"] @ SMALL.matrix.T, np.nan), size=500
    )
    problem, exact = SMALL.problem(prior=prior, forward=forward), SMALL.log_evidence + np.log(0.5)
    found = [
        short_run(problem, dawf.SMC(particles=800), seed=seed)["evidence"] for seed in range(30)
    ]
    z = np.array([(each["log_evidence"] - exact) / each["log_evidence_se"] for each in found])
    low, high = stats.chi2(30).ppf([1e-4, 1 - 1e-4])
    assert low < z @ z < high
    assert abs(z.mean()) < SIGMAS / np.sqrt(30)


def two_modes(size, with_adjoint):
    def parts(u):
        return np.log([0.3, 0.7]) - 50 * np.stack(
            [((u + 2) ** 2).sum(1), ((u - 2) ** 2).sum(1)], axis=1
        )

    def adjoint(u, weight):
        share = np.exp(parts(u)[:, 1] - np.logaddexp(*parts(u).T))[:, None]
        return -100 * weight[:, None] * (u + 2 - 4 * share)

    function = dawf.batched(lambda u: np.logaddexp(*parts(u).T), size=500)
    function = dawf.differentiable(function, adjoint=adjoint) if with_adjoint else function
    return dawf.InverseProblem(prior=dawf.Gaussian(sd=np.full(size, 2.0)), log_likelihood=function)


@pytest.mark.parametrize(
    ("seeds", "needed"), [(2, 2), pytest.param(20, 19, marks=pytest.mark.long)]
)
@pytest.mark.parametrize("with_adjoint", [False, True])
def test_by_default_two_far_modes_get_their_weights_or_advice_to_temper(
    with_adjoint, seeds, needed
):
    passed = 0
    for seed in range(seeds):
        result = short_run(two_modes(3, with_adjoint), dawf.PCN(), seed=seed)
        weight = float((result["posterior"]["u"][..., 0] > 0).mean())
        told = any("temper" in message.lower() for message in result.attrs["warnings"])
        print(seed, weight, told)
        passed += told or abs(weight - 0.7) < 0.05
    assert passed >= needed


@pytest.mark.parametrize(
    "method",
    [dawf.PCN(chains=1, thin=1), dawf.PCN(chains=1, reference="laplace", thin=1), dawf.MAP()],
)
def test_even_one_chain_at_one_mode_does_not_pass_for_converged(method):
    messages = short_run(two_modes(2, True), method).attrs["warnings"]
    assert any("several modes, and the result" in message for message in messages)


def test_smc_weighs_two_far_modes():
    islands = short_run(two_modes(2, False), dawf.SMC(particles=8000, chains=16))["posterior"]["u"]
    weights = (islands[..., 0] > 0).mean("draw").values
    assert stats.sem(weights) < 0.03
    assert abs(weights.mean() - 0.7) < SIGMAS * stats.sem(weights)


def test_a_run_stops_at_its_target_and_a_higher_one_extends_it(tmp_path):
    problem, store = SMALL.problem(), tmp_path / "run.zarr"
    method = dawf.PCN(draws=10**5, thin=1, warmup=1500, target_ess=500, target_r_hat=1.01)
    first = dawf.run(problem, method, store=store).load()
    assert 100 < first["posterior"].sizes["draw"] < 1500
    assert first["diagnostics"]["ess_tail"].min() >= 500
    assert first["diagnostics"]["r_hat"].max() <= 1.01
    assert_same_bits(first, dawf.run(problem, method))
    higher = replace(method, target_ess=3000)
    assert_same_bits(dawf.run(problem, higher, store=store), dawf.run(problem, higher))
    with pytest.warns(dawf.DawfWarning, match="cap before its target"):
        dawf.run(problem, replace(higher, draws=300))


def test_they_give_the_same_bits_on_workers_and_after_an_interruption(tmp_path):
    def interrupted(calls):
        count = iter(range(calls, -(10**9), -1))

        def adjoint(u, v):
            if not next(count):
                raise MemoryError
            return v @ LARGE.matrix

        return LARGE.problem(forward=dawf.differentiable(smooth(LARGE), adjoint=adjoint))

    methods = dawf.MALA(draws=60, chains=2), dawf.SMC(particles=200, chains=2, kernel="mala")
    with local_client(2) as client:
        for number, method in enumerate(methods):
            store, problem = tmp_path / f"{number}.zarr", LARGE.problem(forward=smooth(LARGE))
            expected = short_run(problem, method)
            with pytest.raises(dawf.Stopped):
                short_run(interrupted(150 if number else 400), method, store=store)
            assert_same_bits(short_run(problem, method, store=store, backend=client), expected)
