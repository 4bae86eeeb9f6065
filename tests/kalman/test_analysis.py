import numpy as np
import pytest
from filter_cases import dense_etkf, one_analysis
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import dawf
from dawf.core.randomness import Purpose
from dawf.methods.kalman.analysis import Departures, global_transform, rotate
from dawf.methods.kalman.draws import MemberDraws

# Members, state, observations: each way of making the analysis, in one block and in many.
SHAPES = [(2, 3, 1), (10, 5, 30), (30, 50, 4), (20, 40_000, 60), (300, 6, 4), (1200, 500, 7)]


def case(count, size, observed, sd=0.7):
    rng = np.random.default_rng([count, size])
    members = 5 + rng.standard_normal((count, size))
    observe = rng.standard_normal((observed, size)) / np.sqrt(size)
    noise = sd**2 * (0.7 * np.eye(observed) + 0.3)
    data = observe @ members[0] + sd * rng.standard_normal(observed)
    return members, {"observe": observe, "noise": dawf.Gaussian(cov=noise), "data": data}


def kalman_gain(members, parts):
    anomalies = (members - members.mean(axis=0)) / np.sqrt(len(members) - 1)
    predicted = anomalies @ parts["observe"].T
    return np.linalg.solve(predicted.T @ predicted + parts["noise"].cov, predicted.T @ anomalies)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("sd", [3, 0.02])
def test_the_etkf_is_the_dense_formula_in_every_regime(shape, sd):
    members, parts = case(*shape, sd)
    precision = np.linalg.inv(parts["noise"].cov)
    expected = dense_etkf(members, members @ parts["observe"].T, parts["data"], precision)
    np.testing.assert_allclose(
        one_analysis(members, dawf.ETKF(keep="ensemble"), **parts), expected, atol=1e-9
    )


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("centred", [False, True])
def test_the_enkf_is_the_dense_formula_in_every_regime(shape, centred):
    members, parts = case(*shape)
    white = MemberDraws(0).normals(Purpose.PERTURB, 0, slice(0, shape[0]), shape[2])
    perturbed = (
        parts["data"] + (white - centred * white.mean(0)) @ np.linalg.cholesky(parts["noise"].cov).T
    )
    expected = members + (perturbed - members @ parts["observe"].T) @ kalman_gain(members, parts)
    found = one_analysis(members, dawf.EnKF(keep="ensemble", centred=centred), **parts)
    np.testing.assert_allclose(found, expected, atol=1e-10)


@given(st.sampled_from([2, 3, 9, 40, 200]), st.integers(1, 7), st.integers(1, 9), st.booleans())
def test_the_etkfs_moments_are_the_kalman_formulas_of_the_forecasts(count, size, observed, rotated):
    members, parts = case(count, size, observed)
    gain, cov = kalman_gain(members, parts), np.atleast_2d(np.cov(members.T))
    method = dawf.ETKF(keep="ensemble", rotate=rotated, inflation=1.1)
    found = one_analysis(members, method, **parts)
    innovation = parts["data"] - parts["observe"] @ members.mean(axis=0)
    np.testing.assert_allclose(found.mean(0), members.mean(0) + innovation @ gain, atol=1e-11)
    expected = 1.1**2 * (cov - gain.T @ parts["observe"] @ cov)
    np.testing.assert_allclose(np.atleast_2d(np.cov(found.T)), expected, atol=1e-11)


def test_data_far_sharper_than_the_prior_leave_the_other_directions_alone():
    members = np.random.default_rng(0).standard_normal((12, 3))
    members[:, 1:] -= np.outer(
        members[:, 0] - members[:, 0].mean(), np.polyfit(members[:, 0], members[:, 1:], 1)[0]
    )
    parts = {
        "observe": np.tile(np.eye(1, 3), (20, 1)),
        "noise": dawf.Gaussian(sd=1e-8),
        "data": np.ones(20),
    }
    found = one_analysis(members, dawf.ETKF(keep="ensemble"), **parts)
    np.testing.assert_allclose(found[:, 1:], members[:, 1:], atol=1e-6)
    assert found[:, 0].std(ddof=1) == pytest.approx(1e-8 / np.sqrt(20), rel=1e-3)


@given(st.permutations(range(8)), st.integers(1, 12), st.booleans())
def test_permuting_the_members_and_their_perturbations_permutes_the_analysis(order, observed, enkf):
    rng = np.random.default_rng(observed)
    members, (anomalies, noise) = rng.standard_normal((8, 5)), rng.standard_normal((2, 8, observed))
    anomalies -= anomalies.mean(axis=0)

    def analysed(rows):
        departures = Departures(anomalies[rows], np.ones(observed), noise[rows] if enkf else None)
        return global_transform(departures, None)(members[rows])

    np.testing.assert_allclose(analysed(order), analysed(np.arange(8))[order], atol=1e-11)


def test_rotations_keep_the_mean_and_are_uniform():
    rng, rotations = np.random.default_rng(0), np.tile(np.eye(4), (4000, 1, 1))
    for rotation in rotations:
        rotate(rotation, rng)
    np.testing.assert_allclose(
        rotations @ rotations.mT, np.tile(np.eye(4), (4000, 1, 1)), atol=1e-12
    )
    np.testing.assert_allclose(rotations.sum(axis=2), 1)
    # In three dimensions, one coordinate of a uniform direction is uniform.
    axis = np.array([1, -1, 0, 0]) / np.sqrt(2)
    assert stats.kstest(axis @ rotations @ axis, stats.uniform(-1, 2).cdf).pvalue > 1e-4


@pytest.mark.parametrize("count", [20, 400])
def test_relaxation_moves_the_spread_back_and_leaves_unobserved_variables_alone(count):
    members, parts = case(count, 4, 2)
    plain = one_analysis(members, dawf.ETKF(keep="ensemble"), **parts)
    relaxed = one_analysis(members, dawf.ETKF(keep="ensemble", relaxation=0.6), **parts)
    np.testing.assert_allclose(relaxed.std(0), 0.6 * members.std(0) + 0.4 * plain.std(0))
    np.testing.assert_allclose(relaxed.mean(0), plain.mean(0))
