import re

import numpy as np
import pytest
from helpers import Linear, assert_same_bits, short_run
from scipy import stats

import dawf
from dawf.app.pipeline import Pipeline

LINEAR, X = Linear(), np.linspace(0, 1, 6)
PRIORS = {
    "diagonal": dawf.Gaussian(mean=[1, 2], sd=[3, 4]),
    "dense": dawf.Gaussian(cov=LINEAR.prior_cov),
    "scattered": dawf.Matern(points=X, length=0.3, sd=1 + X),
    "embedded": dawf.Matern(points=(np.linspace(0, 1, 36), np.linspace(0, 1, 30)), length=0.1),
    "spectral": dawf.Spectral(points=(X, X[:5]), spectrum=lambda k: 1 / (1 + k**2)),
    "wiener": dawf.QWiener(times=[1, 3, 4], rates=[1, 2]),
    "stationary": dawf.OrnsteinUhlenbeck(times=[1, 3, 4], sd=[1, 2], timescale=2),
    "mixed": dawf.Independent(
        {
            "a": stats.gamma([2, 3]),
            "k": dawf.Positive(log=dawf.Matern(points=X, length=0.3)),
            "b": dawf.Bounded(logit=dawf.Gaussian(mean=1, sd=2), lower=-1, upper=3),
        }
    ),
}


@pytest.mark.parametrize("prior", PRIORS.values(), ids=PRIORS)
def test_a_priors_tangent_adjoint_and_variance_agree_with_it(prior):
    rng = np.random.default_rng(0)
    white, direction = rng.standard_normal((2, 1, prior.size))
    cotangent, pushed = rng.standard_normal((1, prior.layout.size)), prior.push(white, direction)
    assert np.vdot(pushed, cotangent) == pytest.approx(
        np.vdot(prior.pull(white, cotangent), direction), rel=1e-12
    )
    ahead, behind = (prior.transform(white + step * direction) for step in (1e-5, -1e-5))
    np.testing.assert_allclose(pushed, (ahead - behind) / 2e-5, atol=1e-7)
    rows = prior.pull(white, np.eye(min(50, prior.layout.size), prior.layout.size))
    np.testing.assert_allclose(prior.linear_variance(white)[:50], (rows**2).sum(axis=1), rtol=1e-5)


def test_ornstein_uhlenbeck_paths_have_their_covariance():
    root, times = PRIORS["stationary"].transform(np.eye(6)), np.array([1, 3, 4])
    expected = np.kron(np.exp(-np.abs(times[:, None] - times) / 2), np.diag([1, 4]))
    np.testing.assert_allclose(root.T @ root, expected, atol=1e-14)


def pipeline(name, *changes):
    return Pipeline.load(name, [f"problem.{each}" for each in changes]).problem()


@pytest.mark.parametrize(
    "names",
    [
        ["white-noise-forcing"],
        ["white-noise-forcing", "observations=modes"],
        ["weak-constraint-4dvar"],
        ["weak-constraint-4dvar", "forcing=ornstein-uhlenbeck"],
        ["weak-constraint-4dvar", "forcing=none"],
        ["poisson-benchmark"],
    ],
)
def test_the_shipped_problems_pass_the_dot_product_and_taylor_tests(names):
    check = dawf.check_derivatives(pipeline(*names))
    assert check
    assert check.dot_error < 1e-12
    assert check.order == pytest.approx(2, abs=0.1)


def curved(adjoint_factor=1.0, tangent_factor=1.0, **changes):
    forward = dawf.differentiable(
        lambda p: np.sin(LINEAR.matrix @ p["u"]),
        adjoint=lambda p, v: {
            "u": adjoint_factor * (v * np.cos(LINEAR.matrix @ p["u"])) @ LINEAR.matrix
        },
        tangent=lambda p, d: (
            tangent_factor * np.cos(LINEAR.matrix @ p["u"]) * (LINEAR.matrix @ d["u"])
        ),
    )
    prior = dawf.Independent({"u": dawf.Gaussian(sd=np.full(3, 0.3)), "sd": stats.lognorm(0.3)})
    return LINEAR.problem(
        **{"prior": prior, "forward": forward, "data": [0.1, np.nan, 0.3, 0]} | changes
    )


@pytest.mark.parametrize("noise", [dawf.Gaussian(sd="sd"), dawf.Gaussian(cov=np.eye(4) + 0.5)])
def test_one_call_tells_right_derivatives_from_wrong_ones(noise):
    assert dawf.check_derivatives(curved(noise=noise))
    assert not dawf.check_derivatives(curved(adjoint_factor=1.01, tangent_factor=1.01, noise=noise))
    assert not dawf.check_derivatives(curved(tangent_factor=1.001, noise=noise))


@pytest.mark.parametrize(("size", "observations"), [(3, 4), (400, 30)])
@pytest.mark.parametrize("with_tangent", [True, False])
def test_laplace_is_exact_on_linear_problems(size, observations, with_tangent):
    linear = Linear(size, observations)
    parts = {"tangent": lambda u, d: linear.matrix @ d} if with_tangent else {}
    forward = dawf.differentiable(
        lambda u: linear.matrix @ u, adjoint=lambda u, v: v @ linear.matrix, **parts
    )
    result = dawf.run(linear.problem(forward=forward), dawf.MAP(draws=4000))
    np.testing.assert_allclose(result["map"]["u"], linear.mean, atol=1e-6)
    np.testing.assert_allclose(result["posterior_variance"]["u"], np.diag(linear.cov), rtol=1e-5)
    assert result["evidence"]["log_evidence"] == pytest.approx(linear.log_evidence, abs=1e-4)
    draws = (result["posterior"]["u"].values[0] - linear.mean) @ linear.matrix[0]
    sd = np.sqrt(linear.matrix[0] @ linear.cov @ linear.matrix[0])
    assert stats.kstest(draws / sd, "norm").pvalue > 1e-4


def test_the_forcing_problems_spectrum_is_as_published_and_the_same_on_workers(tmp_path):
    problem, method = (
        pipeline("white-noise-forcing", "nonlinear=false"),
        dawf.MAP(draws=3, starts=2, tolerance=0.2),
    )
    result = dawf.run(problem, method)
    values = result["laplace"]["eigenvalue"].values
    exact = 1 / problem.reference.variances.ravel() - 1
    np.testing.assert_allclose(values[:100], np.sort(exact)[::-1][:100], rtol=1e-3)
    assert (exact**2).sum() - (values**2).sum() < 0.4
    assert_same_bits(result, dawf.run(problem, method, backend="dask", store=tmp_path / "run.zarr"))


def test_an_optimiser_that_did_not_converge_says_why():
    result = short_run(curved(adjoint_factor=-1, noise=dawf.Gaussian(sd=0.01)), dawf.MAP())
    assert re.search("did not converge.*derivatives are wrong", result.attrs["warnings"][0])
    scales = np.logspace(0, 5, 300)
    forward = dawf.differentiable(
        lambda u: scales * u**3, adjoint=lambda u, v: 3 * scales * u**2 * v
    )
    unit = dawf.Gaussian(sd=np.ones(300))
    stiff = dawf.InverseProblem(
        prior=dawf.Gaussian(mean=2 * np.ones(300), sd=1), forward=forward, data=scales, noise=unit
    )
    messages = short_run(stiff, dawf.MAP(iterations=1, starts=1)).attrs["warnings"]
    assert any("did not converge" in each and "Raise `iterations`" in each for each in messages)


@pytest.mark.parametrize(
    "method", [dawf.MALA(), dawf.MAP(), dawf.SMC(kernel="mala"), dawf.PCN(reference="laplace")]
)
def test_gradient_methods_refuse_a_black_box_and_name_those_that_work(method):
    with pytest.raises(dawf.InputError, match=r"dawf\.differentiable.*PCN, SMC or ESMDA"):
        dawf.run(LINEAR.problem(), method)


def standard_problem(size, forward, adjoint, data, sd, mean=0.0):
    return dawf.InverseProblem(
        prior=dawf.Gaussian(mean=np.full(size, mean), sd=1),
        forward=dawf.differentiable(forward, adjoint=adjoint),
        data=data,
        noise=dawf.Gaussian(sd=sd),
    )


@pytest.mark.parametrize("seed", range(10))
def test_a_mirrored_mode_is_noticed(seed):
    first = np.eye(40)[0]
    problem = standard_problem(
        40, lambda u: u[:1] ** 2, lambda u, v: 2 * u * v * first, [4.0], 0.1, mean=0.2
    )
    with pytest.warns(UserWarning, match="several modes"):
        dawf.run(problem, dawf.MAP(draws=0), seed=seed, quiet=True)


def test_a_gradient_that_is_undefined_at_the_centre_does_no_harm():
    norm = np.linalg.norm
    problem = standard_problem(
        2,
        lambda u: np.array([norm(u), u[0]]),
        lambda u, v: v[0] * u / norm(u) + [v[1], 0],
        [1.0, 1.0],
        0.1,
    )
    mode = dawf.run(problem, dawf.MAP(draws=0), quiet=True)["map"]["u"]
    np.testing.assert_allclose(mode.values.ravel(), [200 / 201, 0], atol=1e-3)


@pytest.mark.parametrize(("size", "dtype", "sd"), [(5, "float32", 0.03), (600, "float64", 1e-4)])
def test_laplace_survives_single_precision_and_precise_data(size, dtype, sd):
    matrix = np.random.default_rng(0).standard_normal((2, size)).astype(dtype) / size**0.5
    problem = standard_problem(
        size, lambda u: matrix @ u.astype(dtype), lambda u, v: v @ matrix, [3.0, 2.0], sd
    )
    result = dawf.run(problem, dawf.MAP(draws=0, max_rank=300), quiet=True)
    gain = np.linalg.solve(matrix @ matrix.T + sd**2 * np.eye(2), matrix)
    exact = 1 - (matrix * gain).sum(axis=0)
    np.testing.assert_allclose(result["posterior_variance"]["u"], exact, rtol=1e-3)
    assert not result.attrs["warnings"]
