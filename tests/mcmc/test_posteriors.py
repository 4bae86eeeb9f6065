import numpy as np
import pytest
from helpers import SIGMAS, Linear, assert_evidence, assert_mean, assert_moments, short_run
from scipy import integrate, stats

import dawf

LINEAR = Linear()
POOR = dawf.Reference(mean=[0.5, 0, -0.5], cov=[[0.5, 0.1], [0.1, 0.4]], indices=[2, 0])


def random_walk(chains, target, step, rng):
    proposal = target.evaluate(chains.position + step * rng.standard_normal(chains.position.shape))
    prior = ((chains.position**2).sum(1) - (proposal.position**2).sum(1)) / 2
    accepted = dawf.metropolis(chains.potential - proposal.potential + prior, rng)
    return chains.replace_where(accepted, proposal), accepted


def two_modes(u):
    return np.logaddexp(
        np.log(0.3) - 50 * ((u + 2) ** 2).sum(-1), np.log(0.7) - 50 * ((u - 2) ** 2).sum(-1)
    )


TWO_MODES = dawf.InverseProblem(
    prior=dawf.Gaussian(mean=np.zeros(2), sd=2), log_likelihood=dawf.batched(two_modes)
)


@pytest.mark.parametrize(
    "method",
    [
        dawf.PCN(reference="prior", thin=20),
        dawf.PCN(reference="learnt", thin=2),
        dawf.PCN(reference="supplied", thin=20),
        dawf.PCN(reference="prior", temperatures=6, thin=4),
        dawf.PCN(reference="learnt", temperatures=6, thin=2, warmup=2000),
        dawf.PCN(reference="supplied", temperatures=6, thin=4),
        dawf.PCN(reference="supplied", temperatures=6, ladder_from="reference", thin=4),
        dawf.MCMC(kernel=random_walk, reference="learnt", temperatures=6, thin=4, warmup=2000),
    ],
    ids=lambda method: f"{type(method).__name__}-{method.reference}-{method.temperatures}",
)
def test_every_sampler_finds_the_exact_linear_posterior_and_evidence(method):
    forward = dawf.batched(lambda u: u @ LINEAR.matrix.T)
    result = dawf.run(LINEAR.problem(forward=forward, reference=POOR), method)
    assert_moments(result["posterior"]["u"], LINEAR.mean, np.diag(LINEAR.cov))
    if method.temperatures > 1:
        assert_evidence(result, LINEAR.log_evidence)
        assert result["ladder"]["swap_rate"].mean("chain").std() < 0.06


@pytest.mark.parametrize("temperatures", [1, 5])
def test_a_bent_reference_gives_the_exact_moments_of_a_banana(temperatures):
    # Given u₀, the likelihood pulls u₁ to 16/17 of u₀², with variance 1/17.
    banana = dawf.InverseProblem(
        prior=dawf.Gaussian(sd=np.ones(2)),
        log_likelihood=dawf.batched(lambda u: -8 * (u[:, 1] - u[:, 0] ** 2) ** 2),
    )
    x = np.linspace(-5, 5, 2001)
    density = stats.norm.pdf(x) * np.exp(-8 / 17 * x**4) / np.sqrt(17)
    evidence = integrate.simpson(density, x=x)
    second, fourth = (integrate.simpson(x**n * density, x=x) / evidence for n in (2, 4))
    result = dawf.run(banana, dawf.PCN(thin=3, temperatures=temperatures))
    variance = [second, (16 / 17) ** 2 * (fourth - second**2) + 1 / 17]
    assert_moments(result["posterior"]["u"], [0, 16 / 17 * second], variance)
    if temperatures > 1:
        assert_evidence(result, np.log(evidence))


def test_a_flat_likelihood_returns_the_prior_with_its_mean():
    problem = dawf.InverseProblem(prior=dawf.Gaussian(mean=3, sd=2), log_likelihood=lambda u: 0)
    assert_moments(dawf.run(problem, dawf.PCN(thin=2))["posterior"]["u"], 3, 4)


@pytest.mark.parametrize("failure", [lambda: np.nan, lambda: 1 / 0], ids=["NaN", "exception"])
def test_failed_solves_are_rejected_counted_and_allowed_for_in_the_evidence(failure):
    problem = dawf.InverseProblem(
        prior=dawf.Gaussian(sd=1),
        forward=lambda u: u if u > 0 else failure(),
        data=0,
        noise=dawf.Gaussian(sd=1),
    )
    with pytest.warns(dawf.DawfWarning, match="rejected because the solve failed"):
        result = dawf.run(problem, dawf.PCN(temperatures=3, thin=2, warmup=1000))
    exact = stats.halfnorm(scale=np.sqrt(0.5))
    assert_moments(result["posterior"]["u"], exact.mean(), exact.var())
    assert_evidence(result, np.log(stats.norm(0, np.sqrt(2)).pdf(0) / 2), largest_error=0.03)
    assert (result["failed_inputs"]["u"] <= 0).all()
    assert result["failures"].sizes["failure"] > 0


def test_a_zero_likelihood_is_no_failure():
    problem = dawf.InverseProblem(
        prior=dawf.Gaussian(sd=1), log_likelihood=lambda u: 0 if u > 1 else -np.inf
    )
    result = dawf.run(problem, dawf.PCN(temperatures=2, thin=2, warmup=1000))
    assert "failures" not in result
    assert_evidence(result, stats.norm.logsf(1))


@pytest.mark.parametrize("reference", ["prior", "learnt"])
def test_tempering_recovers_the_weights_of_two_far_modes(reference):
    result = dawf.run(TWO_MODES, dawf.PCN(temperatures=10, reference=reference, thin=4))
    assert_mean(result["posterior"]["u"][..., 0] > 0, 0.7)
    assert_evidence(result, np.log(2 * np.pi * 0.01) + 2 * stats.norm(0, 4.01**0.5).logpdf(2))


def test_without_tempering_chains_in_different_modes_say_to_temper():
    with pytest.warns(dawf.DawfWarning, match="chains disagree.*`temperatures`"):
        dawf.run(TWO_MODES, dawf.PCN(chains=16, draws=100, thin=1, warmup=500, reference="prior"))


def test_a_short_ladder_and_a_short_run_each_say_what_to_raise():
    result = short_run(TWO_MODES, dawf.PCN(temperatures=2, draws=200, warmup=500))
    assert any("Raise `temperatures`" in message for message in result.attrs["warnings"])
    with pytest.warns(dawf.DawfWarning, match="Raise `draws`"):
        dawf.run(LINEAR.problem(), dawf.PCN(draws=60, warmup=2000))


def test_an_unknown_noise_level_matches_quadrature():
    data = np.array([0.3, -1.2, 2.2, 0.8, 1.5])
    problem = dawf.InverseProblem(
        prior=dawf.Independent({"level": stats.norm(), "sd": stats.lognorm(1)}),
        forward=lambda p: np.full(5, p["level"]),
        data=data,
        noise=dawf.Gaussian(sd="sd"),
    )
    sd = np.linspace(0.05, 15, 600)
    marginal = [stats.multivariate_normal(cov=1 + s**2 * np.eye(5)).pdf(data) for s in sd]
    density = marginal * stats.lognorm(1).pdf(sd)
    evidence = integrate.simpson(density, x=sd)
    result = dawf.run(problem, dawf.PCN(temperatures=5, thin=2, warmup=1000))
    assert_mean(result["posterior"]["sd"], integrate.simpson(sd * density, x=sd) / evidence)
    assert_evidence(result, np.log(evidence))


def test_the_evidence_errs_by_about_its_standard_error():
    problem = LINEAR.problem(forward=dawf.batched(lambda u: u @ LINEAR.matrix.T))
    method = dawf.PCN(chains=2, temperatures=6, draws=800, thin=1, warmup=300, reference="prior")
    found = [short_run(problem, method, seed=seed)["evidence"] for seed in range(40)]
    z = [float((e["log_evidence"] - LINEAR.log_evidence) / e["log_evidence_se"]) for e in found]
    low, high = stats.chi2(40).ppf([1e-4, 1 - 1e-4])
    assert low < np.sum(np.square(z)) < high
    assert abs(np.mean(z)) < SIGMAS / np.sqrt(40)


def test_moments_cover_every_step_and_large_derived_outputs_keep_only_them():
    def forward(u):
        return LINEAR.matrix @ u, {"large": np.full(2000, u[0]), "total": u.sum()}

    problem, settings = LINEAR.problem(forward=forward), {"warmup": 50, "temperatures": 2}
    every = short_run(problem, dawf.PCN(draws=200, thin=1, **settings))["posterior"]
    thinned = short_run(problem, dawf.PCN(draws=20, thin=10, **settings))
    np.testing.assert_array_equal(thinned["posterior"]["u"], every["u"][:, 9::10])
    np.testing.assert_allclose(every["total"], every["u"].sum("u_dim_0"))
    assert "large" not in thinned["posterior"]
    first = every["u"][..., 0].values
    np.testing.assert_allclose(thinned["posterior_mean"]["large"], first.mean())
    np.testing.assert_allclose(thinned["posterior_variance"]["large"], first.var(ddof=1))


def test_a_noisy_unbiased_likelihood_gives_the_exact_posterior():
    def log_likelihood(u, rng):
        return -(u**2) / 2 + rng.normal(-0.125, 0.5)

    problem = dawf.InverseProblem(prior=dawf.Gaussian(mean=2, sd=1), log_likelihood=log_likelihood)
    result = dawf.run(problem, dawf.PCN(thin=3, warmup=1000))
    assert_moments(result["posterior"]["u"], 1, 0.5)


def test_a_model_that_does_not_repeat_itself_is_reported():
    hidden = np.random.default_rng(0)
    problem = LINEAR.problem(forward=lambda u: LINEAR.matrix @ u + 1e-9 * hidden.random())
    warnings = short_run(problem, dawf.PCN(draws=10, warmup=10)).attrs["warnings"]
    assert any("two answers for one input" in message for message in warnings)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: dawf.PCN(draw=5), "Did you mean 'draws'"),
        (lambda: dawf.PCN(draws=0), "`draws` cannot be 0"),
        (lambda: dawf.PCN(chains=True), "`chains` cannot be True"),
        (lambda: dawf.PCN(reference="laplacian"), "'prior'"),
        (lambda: dawf.PCN(reference="supplied"), "the problem has no `reference`"),
        (lambda: dawf.PCN(ladder_from="reference", reference="learnt"), "not learnt"),
        (lambda: dawf.PCN(draws=10**9, chains=1000), "of memory.*`store`"),
        (lambda: dawf.MCMC(), "needs `kernel`"),
        (lambda: dawf.MCMC(kernel=lambda chains, *rest: chains), "must return the chains"),
        (lambda: dawf.PCN, "must be a method"),
    ],
)
def test_bad_settings_are_refused_with_their_cause(make, message):
    with pytest.raises(dawf.InputError, match=message):
        dawf.run(LINEAR.problem(), make())
