import numpy as np
import pytest
from helpers import short_run
from scipy import integrate

import dawf
from dawf.models import Lorenz63, Lorenz96

RING = dawf.Localization(half_width=7.28, period=40)


def lorenz96(seed):
    return dawf.twin(
        initial=dawf.Gaussian(mean=np.eye(1, 40)[0], cov=0.001),
        advance=Lorenz96(),
        noise=dawf.Gaussian(sd=1),
        times=0.05 * np.arange(1, 2001),
        seed=seed,
    ), 400


def lorenz63(seed):
    return dawf.twin(
        initial=dawf.Gaussian(mean=[1.509, -1.531, 25.46], cov=2),
        advance=Lorenz63(),
        noise=dawf.Gaussian(cov=2),
        times=0.25 * np.arange(1, 2001),
        seed=seed,
    ), 64


@pytest.mark.parametrize(
    ("experiment", "method", "published"),
    [
        (lorenz96, dawf.EnKF(members=40, inflation=1.06), 0.22),
        (lorenz96, dawf.ETKF(members=24, inflation=1.02, rotate=True), 0.18),
        (lorenz96, dawf.ETKF(members=7, inflation=1.04, rotate=True, localization=RING), 0.22),
        (lorenz96, dawf.ETKF(members=24, inflation=1.02, lag=10), 0.112),
        (lorenz63, dawf.ETKF(members=10, inflation=1.02, rotate=True), 0.60),
        (lorenz63, dawf.EnKF(members=100, inflation=1.01), 0.56),
    ],
)
def test_twin_experiments_score_within_a_tenth_of_the_published_figures(
    experiment, method, published
):
    scores = []
    for seed in range(5):
        problem, burn_in = experiment(seed)
        result = short_run(problem, method, seed=seed)
        error = result["smoothed" if method.lag else "analysis"]["mean"].values - problem.truth
        scores.append(np.sqrt((error**2).mean(axis=1))[burn_in:].mean())
    print(published, np.median(scores))
    assert np.median(scores) == pytest.approx(published, rel=0.1)


def test_divergence_is_detected_without_the_truth_and_only_when_it_happens():
    problem, _ = lorenz96(0)
    problem.truth = None
    with pytest.warns(dawf.DawfWarning, match="diverged from time .* to the end.*`inflation`"):
        dawf.run(problem, dawf.ETKF(members=10))
    assert not dawf.run(problem, dawf.ETKF(members=30, inflation=1.03)).attrs["warnings"]


@pytest.mark.parametrize(
    ("model", "size", "rate"),
    [
        (
            Lorenz96(dt=1e-3),
            7,
            lambda t, x: (np.roll(x, -1) - np.roll(x, 2)) * np.roll(x, 1) - x + 8,
        ),
        (
            Lorenz63(dt=1e-3),
            3,
            lambda t, x: [
                10 * (x[1] - x[0]),
                x[0] * (28 - x[2]) - x[1],
                x[0] * x[1] - 8 / 3 * x[2],
            ],
        ),
    ],
)
def test_the_models_solve_their_equations(model, size, rate):
    start = np.arange(1.0, size + 1)
    exact = integrate.solve_ivp(rate, (0.1, 0.4567), start, rtol=1e-12, atol=1e-12).y[:, -1]
    np.testing.assert_allclose(model(start[None], 0.1, 0.4567)[0], exact, atol=1e-7)
