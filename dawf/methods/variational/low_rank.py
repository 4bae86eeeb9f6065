"""A Gaussian that differs from the prior in a few directions, and frames about it."""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from dawf.core.arrays import Array

LEAST_EIGENVALUE = -0.9  # a Hessian may be indefinite, but a precision may not


class LowRank(NamedTuple):
    """N(mean, (I + H)⁻¹), where H has these eigenpairs and is zero outside `indices`."""

    mean: Array
    eigenvalues: Array
    directions: Array  # (rank, index), orthonormal
    indices: Array

    @classmethod
    def of(cls, mean: Array, eigenvalues: Array, directions: Array) -> "LowRank":
        order = np.argsort(-np.abs(eigenvalues), kind="stable")
        values = eigenvalues[order].clip(min=LEAST_EIGENVALUE)
        return cls(mean, values, np.ascontiguousarray(directions[order]), np.arange(mean.size))

    def thinned(self, tolerance: float) -> "LowRank":
        """Cheaper to apply: less the directions, and then the coordinates, that each take no more
        than `tolerance` from the sum of H's squared entries."""
        rank = np.count_nonzero((self.eigenvalues[::-1] ** 2).cumsum() > tolerance)
        values, directions = self.eigenvalues[:rank], self.directions[:rank]
        # An entry matters only as the posterior, not the prior, moves along its direction.
        weight = 2 * (values**2 / (1 + values)) @ directions**2
        order = np.argsort(weight, kind="stable")
        kept = np.sort(order[weight[order].cumsum() > tolerance])
        if not rank or not rank <= len(kept) < 0.8 * len(weight) or values.min() < 0:
            return self._replace(eigenvalues=values, directions=directions)
        factor = np.sqrt(values)[:, None] * directions[:, kept]
        values, mixing = scipy.linalg.eigh(factor @ factor.T, driver="evd")
        real = values > 1e-10 * values[-1]
        directions = (mixing[:, real] / np.sqrt(values[real])).T @ factor
        return LowRank(self.mean, values[real], directions, self.indices[kept])

    def scale(self, vectors: Array, factors: Array) -> Array:
        """Multiply each row's parts along the directions by `factors`."""
        along = vectors.take(self.indices, axis=1) @ self.directions.T
        scaled = vectors.copy()
        scaled[:, self.indices] += (along * (factors - 1)) @ self.directions
        return scaled

    def squared_distance(self, points: Array) -> Array:
        """From the mean, in standard deviations."""
        offset = points - self.mean
        return np.vecdot(offset, self.scale(offset, 1 + self.eigenvalues))
