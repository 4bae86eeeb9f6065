import numpy as np
import pandas as pd
import pytest
from helpers import SIGMAS, assert_moments, short_run
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logit, softmax

import dawf
from dawf.app import shipped
from dawf.app.pipeline import Pipeline
from dawf.models.chemotaxis import Attractant, Box
from dawf.recipes.chemotaxis import Assay, AttractantKernelPrior, LinearKernelPrior

BOX = Box(dimension=1, length=10, points=24)
BOUNDS = {"rate": (0.8, 2.5), "bias": (-0.3, 0.3)}
TRUTH = {"rate": 1.5, "bias": [0.1]}
DESIGN = pd.DataFrame({"time": np.repeat([0.2, 0.5], 4), "x": np.tile([-1.1, -0.3, 0.4, 1.0], 2)})


def assay(kernels=None, **changes):
    settings = {"initial": BOX.colony(width=0.6), "epsilon": 0.2, "headings": [1, 2]} | changes
    return Assay(kernels=kernels or LinearKernelPrior(box=BOX, **BOUNDS), **settings)


def exact_density(rate, bias, epsilon, time, x):
    """On the whole line, from the Fourier transforms of the density and the flux of `assay`."""
    q = np.linspace(-8, 8, 41)
    rate, bias = rate[:, None], bias[:, None]
    if epsilon:  # ε²ρ″ + 2·rate·ρ′ + (q² + 4i·bias·q)ρ = 0, and ρ′(0) = −iq/3ε
        root = np.sqrt(rate**2 - epsilon**2 * (q**2 + 4j * bias * q))
        slow, fast = (-rate + root) / epsilon**2, (-rate - root) / epsilon**2
        share = (-1j * q / (3 * epsilon) - fast) / (slow - fast)
        decay = share * np.exp(slow * time) + (1 - share) * np.exp(fast * time)
    else:
        decay = np.exp(-time * (q**2 + 4j * bias * q) / (2 * rate))
    return (decay @ np.exp(1j * q * x - (0.6 * q) ** 2 / 2)).real * (q[1] - q[0]) / (2 * np.pi)


@pytest.fixture(scope="module")
def table():
    return assay().simulate(DESIGN, truth=TRUTH, noise=0.02, seed=1)


@pytest.fixture(scope="module")
def quadrature(table):
    """A grid of both unknowns, and its weights under the kinetic posterior and the limit's."""
    white = np.stack(np.meshgrid(*[np.linspace(-6, 6, 81)] * 2)).reshape(2, -1)
    lower, upper = np.array(list(BOUNDS.values())).T[..., None]
    points = lower + (upper - lower) / (1 + np.exp(-white))

    def weights(epsilon):
        predicted = [exact_density(*points, epsilon, row.time, row.x) for row in table.itertuples()]
        residuals = (np.transpose(predicted) - table["value"].values) / 0.02
        return softmax(-((residuals**2).sum(axis=1) + (white**2).sum(axis=0)) / 2)

    return points, weights(0.2), weights(0)


def assert_posterior(result, points, weights):
    draws = np.stack([result["posterior"]["rate"], result["posterior"]["bias"][..., 0]], axis=-1)
    mean = points @ weights
    assert_moments(draws, mean, (points - mean[:, None]) ** 2 @ weights)


def test_the_posteriors_and_their_distances_match_quadrature(table, quadrature):
    (points, kinetic, limit), pairs = quadrature, []
    for seed, (model, weights) in enumerate({"kinetic": kinetic, "keller-segel": limit}.items()):
        problem = assay(dt=0.01).problem(table, model=model, surrogate=False)
        result = short_run(problem, dawf.SMC(particles=1200, chains=2), seed=seed)
        assert_posterior(result, points, weights)
        pairs += [problem, result]
    posterior = result["posterior"]
    np.testing.assert_allclose(posterior["diffusivity"], 1 / (2 * posterior["rate"]))
    np.testing.assert_allclose(posterior["drift"], 2 * posterior["bias"] / posterior["rate"])

    found = dawf.distance(*pairs, quiet=True)
    expected = {
        "hellinger": np.sqrt(1 - np.sqrt(kinetic * limit).sum()),
        "kl": kinetic @ np.log(kinetic / limit),
        "kl_reverse": limit @ np.log(limit / kinetic),
    }
    for name, value in expected.items():
        assert abs(found[name] - value) < SIGMAS * found[f"{name}_se"] < 0.25 * value


def test_delayed_acceptance_gives_the_kinetic_posterior_and_not_its_surrogates(table, quadrature):
    points, kinetic, limit = quadrature
    method = dawf.PCN(reference="prior", surrogate_steps=5, warmup=100, draws=1000, thin=1)
    result = short_run(assay(dt=0.01).problem(table), method)
    assert result.attrs["solves"] < 1.1 * 4 * 1100
    assert_posterior(result, points, kinetic)
    with pytest.raises(AssertionError, match="not strictly ordered"):
        assert_posterior(result, points, limit)


def test_a_table_is_read_row_by_row_in_any_order():
    two = assay(initial={"left": BOX.colony(width=0.6, centre=-0.5), "mid": BOX.colony(width=0.6)})
    table = DESIGN.assign(experiment=["mid", "left"] * 4, value=0.1, error=0.5, note="ignored")
    table = table.iloc[[5, 0, 7, 2, 2, 4, 1]].assign(value=[0.1] * 6 + [np.nan])
    problem = two.problem(table.assign(error=[np.nan] + [0.5] * 6), noise=0.25)
    np.testing.assert_array_equal(problem.noise.sd, [0.25] + [0.5] * 6)
    white = np.array([[0.3, -0.8]])
    rate, bias = (each.ravel() for each in problem.prior(white).values())
    places = table["x"] + 0.5 * (table["experiment"] == "left")
    for each, epsilon in ((problem, 0.2), (problem.surrogate, 0)):
        rows = zip(table["time"], places, strict=True)
        expected = [exact_density(rate, bias, epsilon, *row)[0] for row in rows]
        np.testing.assert_allclose(each.evaluate(white).output[0], expected, atol=1e-3)


def kernel_priors():
    def concentration(x, time):
        return np.exp(-((x[..., 0] - time) ** 2) / 4)

    moving = Attractant(box=BOX, concentration=concentration, steady=False)
    steady = Attractant(box=BOX, concentration=lambda x: concentration(x, 0))
    bounds = {"rate": BOUNDS["rate"], "sensitivity": (0, 1)}
    return [
        LinearKernelPrior(box=BOX, **BOUNDS, length=1.5),
        AttractantKernelPrior(attractant=steady, **bounds, concentrations=(0, 1), length=0.5),
        AttractantKernelPrior(attractant=steady, **bounds, response=np.tanh),
        AttractantKernelPrior(attractant=moving, **bounds),
    ]


@pytest.mark.parametrize("kernels", kernel_priors(), ids=["field", "curves", "tanh", "moving"])
def test_every_prior_solves_its_wildest_draws_and_esmda_fits_its_data(kernels):
    made, truth = assay(kernels), kernels.prior.draw(seed=3)
    table = made.simulate(DESIGN, truth=truth, noise=0.002)
    problem = made.problem(table, keep_density=True, truth=truth)
    wild = 100 * np.random.default_rng(0).standard_normal((16, kernels.prior.size))
    assert not problem.evaluate(wild).errors
    assert not problem.surrogate.evaluate(wild).errors
    result = short_run(problem, dawf.ESMDA(members=40))
    known, mean = result["constant_data"], result["posterior_mean"]
    assert mean["drift"].coords.to_dataset().equals(known["drift"].coords.to_dataset())
    assert mean["drift"].dims[-2:] == ("x", "component")
    assert np.abs(mean["density"] - known["density"]).sel(x=slice(-1, 1)).max() < SIGMAS * 0.002


@given(st.integers(1, 2), st.floats(0.7, 1.5))
def test_a_field_prior_has_unit_variance_and_nearly_a_gaussian_correlation(dimension, length):
    box = Box(dimension=dimension, length=10, points=16)
    prior = LinearKernelPrior(box=box, **BOUNDS, length=length).prior.parts["rate"]
    root = prior.latent(np.eye(prior.size))
    covariance = root.T @ root[:, np.ravel_multi_index((8,) * dimension, box.shape)]
    expected = np.exp(-(box.positions**2).sum(axis=-1).ravel() / (2 * length**2))
    np.testing.assert_allclose(covariance, expected, atol=0.02)
    np.testing.assert_allclose((root**2).sum(axis=0), prior.latent_variance())
    np.testing.assert_allclose(prior.latent_adjoint(np.eye(box.size)), root.T, atol=1e-14)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda table: table.drop(columns="x"), "need a column `x`"),
        (lambda table: table.drop(columns="error"), "give `noise`"),
        (lambda table: table.assign(error=0), "positive `error`"),
        (lambda table: table.assign(y=0), "the box is 1D"),
        (lambda table: table.assign(x=6), "outside the box"),
        (lambda table: table.assign(time=-1), "start at time 0"),
        (lambda table: table.assign(time=pd.Timestamp(0)), "not dates"),
        (lambda table: table.assign(value="many"), "`value` must be real numbers"),
        (lambda table: table.assign(experiment="third"), "'third' has no initial density"),
        (lambda table: table.iloc[:0], "rows, not 0"),
    ],
)
def test_a_bad_table_is_refused_by_name(table, change, complaint):
    with pytest.raises(dawf.InputError, match=complaint):
        assay().problem(change(table))


def test_an_assay_refuses_a_prior_that_it_cannot_solve_and_warns_of_the_edge(table):
    with pytest.raises(dawf.InputError, match=r"prior allows.*not positive at ε = 2"):
        assay(epsilon=2)
    with pytest.raises(dawf.InputError, match="not stable for every kernel"):
        assay(dt=1)
    with pytest.warns(dawf.DawfWarning, match="reach the edge"):
        assay().problem(table.assign(time=5))


@pytest.mark.parametrize("name", ["chemotaxis", "chemotaxis-limit"])
def test_the_cluster_settings_load(name):
    assert Pipeline.load(str(shipped.find(name).with_name("cluster.toml"))).figures


def test_the_pipeline_takes_a_users_own_counts(tmp_path):
    rows = [
        "Experiment;Time;X;Y;Density;Error",
        "cross;0,2;0;0,5;0,3;0,1",
        "square;0,1;1;1;0,4;0,2",
    ]
    (tmp_path / "counts.csv").write_text("\n".join(rows))
    changes = [f"data.file={tmp_path / 'counts.csv'}", "method.name=ESMDA", "method.members=6"]
    pipeline = Pipeline.load("chemotaxis", [*changes, "method.iterations=1"])
    result = short_run(pipeline.problem(), pipeline.method)
    assert result["observed_data"]["measured_experiment"].values.tolist() == ["square", "cross"]
    assert result["predicted"]["noise_sd"].values.tolist() == [0.2, 0.1]
    assert pipeline.figures(result)


def test_a_posterior_whose_cells_reach_the_edge_warns():
    box = Box(dimension=1, length=7, points=24)
    kernels = LinearKernelPrior(box=box, rate=(0.5, 6), bias=(-0.1, 0.1))
    wide = Assay(kernels=kernels, initial=box.colony(width=0.5), epsilon=0.1)
    counts = pd.DataFrame({"time": 1.0, "x": [0.0, 2.0], "value": [0.3, 0.1], "error": 0.01})
    problem = wide.problem(counts)  # the prior's median stays well inside
    with pytest.warns(dawf.DawfWarning, match="Under the posterior: Cells reach the edge"):
        dawf.run(problem, dawf.ESMDA(members=30, iterations=8), quiet=True)


@pytest.mark.long
def test_the_plate_pipeline_finds_the_true_kernel_within_its_bands():
    pipeline = Pipeline.load("chemotaxis")
    result = dawf.run(pipeline.problem(), pipeline.method, seed=pipeline.seed, quiet=True)
    for name, (lower, upper) in {"rate": (0.12, 0.5), "bias": (-0.25, 0.25)}.items():
        # Near a bound the posterior is skewed, so sigmas are counted in the Gaussian variable.
        draws, truth = (
            logit((result[group][name].values - lower) / (upper - lower))
            for group in ("posterior", "constant_data")
        )
        assert (np.abs(draws.mean(axis=(0, 1)) - truth) < SIGMAS * draws.std(axis=(0, 1))).all()
    assert result["posterior_variance"]["rate"].sel(x=0, y=0) < 0.02**2  # the prior's sd is 0.08
    assert len(pipeline.figures(result)) == 3


@pytest.mark.long
def test_the_posteriors_converge_at_the_rates_of_the_forward_models():
    pipeline = Pipeline.load("chemotaxis-limit")
    result = dawf.run(pipeline.problem(), pipeline.method, seed=pipeline.seed, quiet=True)
    study = result["study"].to_dataset().sel(initial_data=["isotropic", "flux"])
    np.testing.assert_allclose(study["forward_error_rate"], [2, 1], atol=0.1)
    np.testing.assert_allclose(study["hellinger_rate"], [2, 1], atol=0.3)
    np.testing.assert_allclose(study["kl_rate"], [4, 2], atol=0.6)
    assert (study["hellinger"] ** 2 <= study["kl"]).all()
    assert pipeline.figures(result)
