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

    gram = anomalies @ anomalies.T
    root = _inverse_root(gram)
    if root.size:
        solved = (root @ root) @ anomalies
    else:
        values, vectors = _spectrum(anomalies)
        root = np.eye(count) + (vectors * ((1 + values) ** -0.5 - 1)) @ vectors.T
        solved = (vectors / (1 + values)) @ (vectors.T @ anomalies)
    if departures.perturbations is None:
        weights = root + solved @ departures.innovation
    else:
        weights = np.eye(count) + departures.perturbed() @ solved.T
    _keep_constants(weights)
    if rotation is not None:
        rotate(weights, rotation)
    return Transform(weights)


def rotate(members: Array, rng: Generator) -> None:
    """Mix the rows in place by a uniformly random rotation that keeps their mean."""
    count = len(members)
    _reflect_at_random(members, standard_normal(rng, (count * (count - 1) // 2,)))


def _spectrum(rows: Array) -> tuple[Array, Array]:
    """The eigenpairs of rows @ rows.T, less some whose value is zero."""
    if len(rows) <= rows.shape[1] and np.vdot(rows, rows) < SEVERE:
        values, vectors = scipy.linalg.eigh(rows @ rows.T, driver="evd", check_finite=False)
        return values.clip(min=0), vectors
    vectors, singular, _ = scipy.linalg.svd(rows, full_matrices=False, check_finite=False)
    return singular**2, vectors


@compiled
def _inverse_root(gram: Array) -> Array:
    """(I + gram)^(-1/2) by the coupled Newton-Schulz iteration, or nothing if that is slow."""
    size, largest = len(gram), np.sqrt((gram**2).sum())
    if largest > MILD:
        return np.empty((0, 0))
    scale = 1 + largest / 2
    root, inverse = (np.eye(size) + gram) / scale, np.eye(size)
    error = largest / (2 + largest)  # bounds the spectrum of I - inverse @ root
    step, first = -0.5 * root, True
    while True:
        for i in range(size):
            step[i, i] += 1.5
        inverse = step if first else step @ inverse
        error, first = error**2 * (3 + error) / 4, False
        if error < 1e-16:
            return inverse / np.sqrt(scale)
        root = root @ step
        step = -0.5 * (inverse @ root)


@compiled
def _keep_constants(weights: Array) -> None:
    """Each row sums to 1 but for rounding, which a large mean would magnify."""
    for row in weights:
        row += (1 - row.sum()) / len(row)


@compiled
def _reflect_at_random(members: Array, normals: Array) -> None:
    """Stewart's product of reflections, between two that swap the mean with the first row."""
    count, used = len(members), 0
    _reflect(members, np.ones(count))
    for size in range(1, count):
        _reflect(members[count - size :], normals[used : used + size])
        used += size
    _reflect(members, np.ones(count))


@compiled
def _reflect(rows: Array, direction: Array) -> None:
    """By the reflection that takes the first axis to `direction`."""
    normal = direction / np.sqrt((direction**2).sum())
    normal[0] -= 1
    squared = (normal**2).sum()
    if squared > 1e-28:
        along = np.zeros(rows.shape[1])
        for i in range(len(rows)):
            for j in range(len(along)):
                along[j] += 2 / squared * normal[i] * rows[i, j]
        for i in range(len(rows)):
            for j in range(len(along)):
                rows[i, j] -= normal[i] * along[j]
