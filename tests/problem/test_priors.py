import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import dawf


def covariance(prior):
    """Exact, since a Gaussian prior is an affine map."""
    columns = prior(np.eye(prior.size)) - prior(np.zeros(prior.size))
    columns = columns.reshape(prior.size, -1)
    return columns.T @ columns


def matern(distance, nu):
    s = np.sqrt(2 * nu) * np.maximum(distance, 1e-30)
    return 2 ** (1 - nu) / special.gamma(nu) * s**nu * special.kv(nu, s)


@given(st.integers(1, 8), st.integers(1, 8), st.integers(0, 12))
def test_a_dense_covariance_is_reproduced_at_any_rank_and_in_any_units(size, rank, decades):
    rng = np.random.default_rng([size, rank])
    scale = 10.0 ** np.linspace(-decades, decades, size)
    factor = rng.standard_normal((size, rank))
    cov = factor @ factor.T
    found = covariance(dawf.Gaussian(cov=cov * np.outer(scale, scale)))
    np.testing.assert_allclose(found / np.outer(scale, scale), cov, atol=1e-9)


def test_sd_is_a_standard_deviation_and_cov_a_variance():
    np.testing.assert_allclose(covariance(dawf.Gaussian(sd=[2, 3])), np.diag([4, 9]))
    np.testing.assert_allclose(covariance(dawf.Gaussian(cov=[4, 9])), np.diag([4, 9]))
    assert dawf.Gaussian(mean=1, cov=4)([1]) == 3


@pytest.mark.parametrize("nu", [0.5, 1, 1.5, 2.5, 7])
def test_a_matern_field_on_scattered_points_has_the_textbook_covariance(nu):
    points = np.random.default_rng(0).random((30, 2))
    points[1] = points[0]
    distance = np.linalg.norm((points[:, None] - points) / [0.3, 0.6], axis=-1)
    field = dawf.Matern(points=points, nu=nu, length=[0.3, 0.6], sd=2, mean=5)
    np.testing.assert_allclose(covariance(field), 4 * matern(distance, nu), atol=1e-9)
    np.testing.assert_array_equal(field(np.zeros(30)), 5)


def test_a_matern_field_on_a_large_grid_has_it_too_with_no_wrap_around():
    x, y = np.linspace(0, 1, 36), np.linspace(0, 0.8, 30)
    field = dawf.Matern(points={"x": x, "y": y}, nu=1.5, length=0.15)
    assert field.size > 36 * 30, "this grid should be embedded in a periodic one"
    points = np.stack(np.meshgrid(x, y, indexing="ij"), -1).reshape(-1, 2)
    expected = matern(np.linalg.norm(points[:, None] - points, axis=-1) / 0.15, 1.5)
    np.testing.assert_allclose(covariance(field), expected, atol=1e-6)


@pytest.mark.parametrize("n", [8, 9])
def test_a_spectral_field_is_the_sum_of_its_modes(n):
    x = np.arange(n) * 2 * np.pi / n
    k = np.array([k for k in np.fft.fftfreq(n, 1 / n) if k])
    expected = (np.abs(k) ** -4 * np.cos(k * np.subtract.outer(x, x)[..., None])).sum(-1)
    found = covariance(dawf.Spectral(points=x, spectrum=lambda k: k**-4))
    np.testing.assert_allclose(found, expected, atol=1e-12)


def test_q_wiener_paths_are_independent_brownian_motions():
    times, rates = np.array([0.1, 0.3, 1.0]), np.array([2.0, 0.5])
    expected = np.kron(np.minimum.outer(times, times), np.diag(rates))
    np.testing.assert_allclose(covariance(dawf.QWiener(times=times, rates=rates)), expected)


@given(st.floats(-60, 60))
def test_transforms_keep_their_bounds(z):
    latent = dawf.Gaussian(sd=1)
    assert np.log(dawf.Positive(log=latent)([z])) == pytest.approx(z, abs=1e-12)
    value = dawf.Bounded(logit=latent, lower=0.1, upper=0.3)([z])
    assert 0.1 <= value <= 0.3
    assert value == pytest.approx(0.1 + 0.2 / (1 + np.exp(-z)))


@pytest.mark.parametrize(
    "law",
    [
        stats.lognorm(1),
        stats.truncnorm(-2, np.inf, 1, 0.5),
        stats.uniform(2, 3),
        stats.gamma([0.5, 4]),
        stats.laplace(),
        stats.cauchy(),
    ],
)
def test_a_marginal_has_the_quantiles_of_its_distribution(law):
    prior = dawf.Independent({"a": law})
    for z in np.linspace(-5, 5, 201) + 1e-3:
        value = prior(np.full(prior.size, z))["a"]
        np.testing.assert_allclose(stats.norm.ppf(law.cdf(value)), z, atol=1e-7)


def test_marginals_reach_the_far_tails_and_may_be_discrete_or_new_style():
    parts = {"far": stats.lognorm(1), "n": stats.poisson(3), "new": stats.Normal(mu=1, sigma=2)}
    value = dawf.Independent(parts)([9, 0, 1])
    assert value == {"far": pytest.approx(np.exp(9)), "n": 3, "new": pytest.approx(3)}


def test_independent_mixes_fields_scalars_and_groups():
    field = dawf.Matern(points=np.linspace(0, 1, 5), length=0.3)
    inner = dawf.Independent({"a": stats.norm(7)})
    prior = dawf.Independent({"rate": stats.lognorm(1), "k": field, "group": inner})
    white = np.linspace(-1, 1, 7)
    value = prior(white)
    assert isinstance(value["rate"], float)
    np.testing.assert_array_equal(value["k"], field(white[1:6]))
    assert value["group"]["a"] == pytest.approx(8)
    assert list(prior.layout.variables) == ["rate", "k", "group.a"]
    assert prior.draw(4)["k"].shape == (4, 5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: dawf.Gaussian(mean=0), "either `sd` or `cov`"),
        (lambda: dawf.Gaussian(maen=0, sd=1), "Did you mean 'mean'"),
        (lambda: dawf.Gaussian(mean=[0, np.nan], sd=1), r"finite, but is nan at index \[1\]"),
        (lambda: dawf.Gaussian(sd=-1), "must not be negative"),
        (lambda: dawf.Gaussian(mean=[0, 0], sd=[1, 1, 1]), r"`sd` has shape \(3,\)"),
        (lambda: dawf.Gaussian(mean=[0, 0], cov=np.eye(3)), r"shape \(3, 3\)"),
        (lambda: dawf.Gaussian(cov=[[1, 2], [2, 1]]), "not positive definite"),
        (lambda: dawf.Gaussian(cov=[[1, 0.5], [0, 1]]), "not symmetric"),
        (lambda: dawf.Gaussian(sd=1, name="../u"), "cannot name a variable"),
        (lambda: dawf.Matern(points=np.zeros((10**6, 2)), length=1), "past the limit"),
        (lambda: dawf.Matern(points=[0, 1], length=0), "must be positive"),
        (lambda: dawf.Spectral(points=[0, 1, 3], spectrum=np.exp), "uniform grid"),
        (lambda: dawf.QWiener(times=[2, 1], rates=1), "increasing"),
        (lambda: dawf.Bounded(logit=dawf.Gaussian(sd=1), lower=1, upper=1), "below `upper`"),
        (lambda: dawf.Independent({"a": stats.norm(0, -1)}), "'a' is not finite"),
        (lambda: dawf.Independent({"a": stats.norm}), "call it"),
        (lambda: dawf.Independent({"a": 1.0}), "SciPy distribution"),
    ],
)
def test_a_bad_prior_is_refused_with_its_cause(make, message):
    with pytest.raises(dawf.InputError, match=message):
        make()
