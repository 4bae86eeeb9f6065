"""The ensemble analysis, as linear algebra on members in rows.

Everything is in terms of S (member, observation): the anomalies of the predicted observations, in
units of their noise, over √(N - 1). With X' the state's anomalies and D the whitened innovations:

    EnKF   X ← X + D (I + SᵀS)⁻¹ SᵀX' / √(N - 1), each member with its own perturbed row of D
    ETKF   the mean moves by the same formula, and X' ← (I + SSᵀ)^(-1/2) X'
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg
from numpy.random import Generator

from dawf.core.arrays import Array
from dawf.core.compiled import compiled
from dawf.core.normals import standard_normal

MILD = 100  # up to this eigenvalue, an iteration beats a decomposition
SEVERE = 1e7  # past this, squaring S would lose the directions that the data leave alone


class Departures(NamedTuple):
    """What the observations say of some members. All is whitened, and over √(N - 1)."""

    anomalies: Array
    """S, (member, observation)."""
    innovation: Array
    """The data less the mean prediction."""
    perturbations: Array | None
    """The EnKF's, shaped like S. None for the ETKF."""

    def perturbed(self) -> Array:
        return self.innovation + self.perturbations - self.anomalies


class Gain(NamedTuple):
    """The analysis in observation space: X ← X + coefficients(departures) @ SᵀX'."""

    inverse: Array
    """(I + SᵀS)⁻¹"""
    shrink: Array
    """h(SᵀS), where (I + SSᵀ)^(-1/2) = I - S h Sᵀ."""

    @classmethod
    def from_spectrum(cls, values: Array, vectors: Array) -> "Gain":
        root = np.sqrt(1 + values.clip(min=0))
        return cls((vectors / root**2) @ vectors.T, (vectors / (root * (1 + root))) @ vectors.T)

    def coefficients(self, departures: Departures) -> Array:
        if departures.perturbations is not None:
            return departures.perturbed() @ self.inverse
        return departures.innovation @ self.inverse - departures.anomalies @ self.shrink


class Transform(NamedTuple):
    """The analysis in ensemble space: X ← left @ X, or X + left @ (right @ X) if cheaper."""

    left: Array
    right: Array | None = None

    def __call__(self, members: Array) -> Array:
        """`members` is (..., member, column)."""
        if self.right is None:
            return self.left @ members
        return members + self.left @ (self.right @ (members - members[..., :1, :]))


def global_transform(departures: Departures, rotation: Generator | None) -> Transform:
    anomalies = departures.anomalies
    count, observations = anomalies.shape
    if 2 * observations < count and rotation is None:
        gain = Gain.from_spectrum(*_spectrum(anomalies.T))
        return Transform(gain.coefficients(departures), anomalies.T.copy())

    perturbed = departures.perturbations is not None
    innovations = departures.perturbed() if perturbed else departures.innovation
    root = _inverse_root(anomalies)
    if root.size:
        shifts = innovations @ anomalies.T @ root @ root
    else:
        values, vectors = _spectrum(anomalies)
        root = np.eye(count) + (vectors * ((1 + values) ** -0.5 - 1)) @ vectors.T
        shifts = (innovations @ (anomalies.T @ vectors) / (1 + values)) @ vectors.T
    weights = (np.eye(count) if perturbed else root) + shifts
    _keep_constants(weights)
    if rotation is not None:
        rotate(weights, rotation)
    return Transform(weights)


def rotate(members: Array, rng: Generator) -> None:
    """Mix the rows in place by a uniformly random rotation that keeps their mean."""
    count = len(members)
    _reflect_at_random(members, standard_normal(rng, (count * (count - 1) // 2,)))


@compiled
def widen(members: Array, mean: Array, growth: Array) -> None:
    """Grow each column's anomalies by its own share, in place."""
    for member in members:
        for i in range(len(mean)):
            member[i] += growth[i] * (member[i] - mean[i])


def _spectrum(rows: Array) -> tuple[Array, Array]:
    """The eigenpairs of rows @ rows.T, less some whose value is zero."""
    if len(rows) <= rows.shape[1] and np.vdot(rows, rows) < SEVERE:
        values, vectors = scipy.linalg.eigh(rows @ rows.T, driver="evd", check_finite=False)
        return values.clip(min=0), vectors
    vectors, singular, _ = scipy.linalg.svd(rows, full_matrices=False, check_finite=False)
    real = singular > 1e-14 * singular[0]  # the rest is rounding, which sharp data would magnify
    return singular[real] ** 2, vectors[:, real]


@compiled
def _inverse_root(rows: Array) -> Array:
    """(I + rows rowsᵀ)^(-1/2) by Newton-Schulz iteration, or nothing if that would be slow."""
    root, size = rows @ rows.T, len(rows)
    largest = np.sqrt(np.vdot(root.ravel(), root.ravel()))
    if largest > MILD:
        return np.empty((0, 0))
    scale = 1 + largest / 2
    error = largest / (2 + largest)  # before the last step, which squares it
    _affine(root, 1 / scale, 1 / scale)
    step, spare = root.copy(), np.empty((size, size))
    _affine(step, -0.5, 1.5)
    inverse = step.copy()
    while error > 1e-8:
        error = error**2 * (3 + error) / 4
        root, spare = np.dot(root, step, spare), root
        _affine(np.dot(inverse, root, step), -0.5, 1.5)
        inverse, spare = np.dot(step, inverse, spare), inverse
    _affine(inverse, scale**-0.5, 0.0)
    return inverse


@compiled
def _affine(matrix: Array, factor: float, diagonal: float) -> None:
    flat = matrix.ravel()
    for i in range(flat.size):
        flat[i] *= factor
    for i in range(len(matrix)):
        matrix[i, i] += diagonal


@compiled
def _keep_constants(weights: Array) -> None:
    """Each row sums to 1 but for rounding, which a large mean would magnify."""
    for row in weights:
        excess = (row.sum() - 1) / len(row)
        for j in range(len(row)):
            row[j] -= excess


@compiled
def _reflect_at_random(members: Array, normals: Array) -> None:
    """Stewart's product of reflections, between two that swap the mean with the first row."""
    count, used = len(members), 0
    along = np.empty(members.shape[1])
    _reflect(members, np.ones(count), along)
    for size in range(1, count):
        _reflect(members[count - size :], normals[used : used + size], along)
        used += size
    _reflect(members, np.ones(count), along)


@compiled
def _reflect(rows: Array, direction: Array, along: Array) -> None:
    """By the reflection that takes the first axis to `direction`, which is used up."""
    rest = 0.0
    for i in range(1, len(direction)):
        rest += direction[i] ** 2
    direction[0] -= np.sqrt(direction[0] ** 2 + rest)
    squared = direction[0] ** 2 + rest
    if squared > 1e-28:
        along[:] = 0
        for i in range(len(rows)):
            weight = 2 / squared * direction[i]
            for j in range(len(along)):
                along[j] += weight * rows[i, j]
        for i in range(len(rows)):
            weight = direction[i]
            for j in range(len(along)):
                rows[i, j] -= weight * along[j]
