import numpy as np
import pytest
import xarray as xr
from helpers import SIGMAS, Linear, short_run
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

import dawf
from dawf.stats.distances import NAMES, estimate


class Diagonal:
    """Each unknown is seen once, so the posterior is known and can be drawn from exactly."""

    def __init__(self, size, shift=0.0, noise=0.5):
        gain = np.arange(1.0, size + 1) ** -0.5
        data = np.cos(np.arange(size))
        precision = 1 + (gain / noise) ** 2
        # This moves the posterior by `shift` standard deviations in all.
        data += shift / np.sqrt(size) * np.sqrt(precision) * noise**2 / gain
        self.exact = dawf.Gaussian(mean=gain * data / noise**2 / precision, sd=precision**-0.5)
        self.problem = dawf.InverseProblem(
            prior=dawf.Gaussian(sd=np.ones(size)),
            forward=dawf.batched(lambda u: gain * u),
            data=data,
            noise=dawf.Gaussian(sd=noise),
        )

    def result(self, seed, draws=250):
        values = self.exact.draw(4 * draws, seed=seed).reshape(4, draws, -1)
        return xr.DataTree.from_dict(
            {"posterior": xr.Dataset({"u": (("chain", "draw", "i"), values)})}
        )


def assert_close(found, exact, largest_error=0.15):
    for name in NAMES:
        assert (found[f"{name}_se"] < largest_error * exact[name]).all()
        assert (abs(found[name] - exact[name]) < SIGMAS * found[f"{name}_se"]).all(), name


def shift_for(hellinger):
    return np.sqrt(-8 * np.log1p(-(hellinger**2)))


@pytest.mark.parametrize("hellinger", [1e-6, 1e-3, 0.3, 0.9])
@pytest.mark.parametrize("size", [1, 10_000])
def test_distances_match_the_closed_form(size, hellinger):
    a, b = Diagonal(size), Diagonal(size, shift_for(hellinger))
    exact = dawf.gaussian_distance(a.exact, b.exact)
    assert exact["hellinger"] == pytest.approx(hellinger, rel=1e-6)
    assert_close(dawf.distance(a.problem, a.result(1), b.problem, b.result(2), quiet=True), exact)


@pytest.mark.parametrize(
    ("hellinger", "both"), [(1e-6, True), (0.3, True), (0.9, True), (1e-6, False), (0.2, False)]
)
def test_intervals_cover_the_truth_though_draws_are_correlated(hellinger, both):
    trials, shift, rng = 150, shift_for(hellinger), np.random.default_rng(0)
    draws = rng.standard_normal((trials, 2, 4, 500))
    for step in range(1, 500):
        draws[..., step] = 0.6 * draws[..., step - 1] + 0.8 * draws[..., step]
    found = [estimate(-shift * a, -shift * (b + shift) if both else None) for a, b in draws]
    exact = [hellinger, shift**2 / 2, shift**2 / 2]
    coverage = np.mean([abs(each.values - exact) < 1.96 * each.errors for each in found], axis=0)
    assert (abs(coverage - 0.95) < SIGMAS * np.sqrt(0.95 * 0.05 / trials)).all(), coverage


def test_sampled_posteriors_of_unequal_width_tell_the_two_directions_apart(tmp_path):
    a, b = Linear(sd=0.5), Linear(sd=1.2)
    problems, method = (a.problem(), b.problem()), dawf.PCN(draws=1000, thin=2, warmup=1000)
    for name, problem in zip("ab", problems, strict=True):
        dawf.run(problem, method, seed=ord(name), store=tmp_path / name, quiet=True)
    arguments = problems[0], tmp_path / "a", problems[1], tmp_path / "b"
    found = dawf.distance(*arguments, store=tmp_path / "d.zarr", quiet=True)
    exact = dawf.gaussian_distance(*(dawf.Gaussian(mean=e.mean, cov=e.cov) for e in (a, b)))
    assert exact["kl_reverse"] > 2 * exact["kl"]
    assert_close(found, exact)
    xr.testing.assert_equal(found, dawf.open(tmp_path / "d.zarr")["distance"].to_dataset())
    with pytest.raises(dawf.InputError, match="Result a is not of problem a"):
        dawf.distance(problems[1], tmp_path / "a", problems[0], tmp_path / "b")


def test_one_set_of_draws_serves_many_posteriors_with_one_solve_each():
    base, solved = Diagonal(20), []
    forward = dawf.batched(lambda u: solved.append(len(u)) or base.problem.model.function(u))
    cases = {shift: Diagonal(20, shift) for shift in (0, 1e-5, 1e-2, 0.5)}
    problems = {
        shift: dawf.InverseProblem(
            prior=base.problem.prior,
            forward=forward,
            data=each.problem.data,
            noise=base.problem.noise,
        )
        for shift, each in cases.items()
    }
    found = dawf.distances(problems.pop(0), base.result(1), problems, quiet=True)
    assert sum(solved) == 1000 + 1
    for shift in problems:
        assert_close(found.sel(other=shift), dawf.gaussian_distance(base.exact, cases[shift].exact))


@pytest.mark.parametrize(("shift", "both"), [(3, False), (9, True), (1e4, True)])
def test_too_little_overlap_gives_a_warning_and_no_number(shift, both):
    a, b = Diagonal(5), Diagonal(5, shift)
    with pytest.warns(dawf.DawfWarning, match="overlap too little"):
        found = dawf.distance(a.problem, a.result(1), b.problem, b.result(2) if both else None)
    assert all(np.isnan(found[name]) for name in NAMES)


def test_equal_posteriors_are_at_no_distance_and_other_priors_are_refused():
    a = Diagonal(3)
    found = dawf.distance(a.problem, a.result(1), a.problem, a.result(2), quiet=True)
    assert [found[name] for name in NAMES] == [0, 0, 0]
    for other in (Diagonal(4).problem, Linear().problem()):
        with pytest.raises(dawf.InputError, match="different priors"):
            dawf.distance(a.problem, a.result(1), other)


def test_a_posterior_on_half_the_space_is_infinitely_far_one_way():
    parts = {"prior": dawf.Gaussian(sd=[1.0])}
    whole = dawf.InverseProblem(**parts, log_likelihood=lambda u: 0.0)
    half = dawf.InverseProblem(**parts, log_likelihood=lambda u: 0.0 if u[0] > 0 else -np.inf)
    results = [short_run(each, dawf.PCN(reference="prior", thin=1)) for each in (whole, half)]
    with pytest.warns(dawf.DawfWarning, match="KL divergence is infinite"):
        found = dawf.distance(whole, results[0], half, results[1], quiet=True)
    assert found["kl"] == np.inf
    for name, exact in {"hellinger": np.sqrt(1 - 0.5**0.5), "kl_reverse": np.log(2)}.items():
        assert abs(found[name] - exact) < SIGMAS * found[f"{name}_se"] < 0.2


@given(st.floats(-2, 2), st.floats(0.3, 3))
def test_the_closed_form_agrees_with_quadrature(mean, sd):
    x = np.linspace(-30, 30, 6001)
    p, q = stats.norm.logpdf(x, mean, sd), stats.norm.logpdf(x)
    terms = (np.exp(p / 2) - np.exp(q / 2)) ** 2 / 2, np.exp(p) * (p - q), np.exp(q) * (q - p)
    squared, kl, reverse = integrate.trapezoid(terms, x)
    turn = np.array([[0.6, 0.8], [-1.6, 1.2]])  # distances do not depend on the coordinates
    for a, b in (
        (dawf.Gaussian(mean=mean, sd=sd), dawf.Gaussian(sd=1)),
        (
            dawf.Gaussian(mean=turn @ [mean, 0], cov=turn @ np.diag([sd**2, 1]) @ turn.T),
            dawf.Gaussian(cov=turn @ turn.T),
        ),
    ):
        found = dawf.gaussian_distance(a, b)
        np.testing.assert_allclose(
            [found[n] for n in NAMES], [squared**0.5, kl, reverse], 1e-6, 1e-7
        )


@pytest.mark.parametrize(("members", "floor"), [(100, 0.96), (1000, 0.44)])
def test_ensembles_of_one_law_are_as_far_apart_as_their_floor(members, floor):
    found = dawf.ensemble_distance(*np.random.default_rng(0).standard_normal((2, members, 40)))
    assert found["hellinger_floor"] == pytest.approx(floor, abs=0.015)
    assert abs(found["hellinger"] - found["hellinger_floor"]) < SIGMAS * found["hellinger_floor_sd"]


def test_singular_ensembles_are_refused():
    members = np.random.default_rng(0).standard_normal((50, 3))
    for bad in (members[:3], members[:, [0, 1, 1]]):
        with pytest.raises(dawf.InputError, match="singular"):
            dawf.ensemble_distance(bad, members)


def scalar(datum, sd, forward=lambda u: u, prior_sd=1):
    prior, noise = dawf.Gaussian(sd=prior_sd), dawf.Gaussian(sd=sd)
    return dawf.InverseProblem(prior=prior, forward=forward, data=datum, noise=noise)


def test_a_model_that_fails_on_most_of_the_others_draws():
    rng, b = np.random.default_rng(0), stats.truncnorm(-1 / 0.2**0.5, np.inf, 1.2, 0.2**0.5)
    a = stats.norm(0, 0.5**0.5)
    draws = (each.rvs((4, 1000), rng) for each in (a, b))
    found = estimate(*(a.logpdf(each) - b.logpdf(each) for each in draws))
    affinity, _ = integrate.quad(lambda u: np.sqrt(a.pdf(u) * b.pdf(u)), 0.2, 9)
    assert abs(found.values[0] - np.sqrt(1 - affinity)) < SIGMAS * found.errors[0] < 0.04


def test_the_draws_of_a_narrower_posterior_alone_give_no_number():
    for draws in np.random.default_rng(0).standard_normal((20, 4, 1000)):
        assert np.isnan(estimate(draws**2 * (1.5**-2 - 1) / 2).values).all()


def test_a_result_from_another_prior_or_other_data_is_refused():
    result = short_run(scalar(0, 1, prior_sd=0.2), dawf.ESMDA())
    for problem, cause in ((scalar(0, 1), "prior"), (scalar(1, 1, prior_sd=0.2), "set of data")):
        with pytest.raises(dawf.InputError, match=f"another {cause}"):
            dawf.distance(problem, result, problem)
