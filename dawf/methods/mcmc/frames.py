"""Changes of coordinates that make a Gaussian reference look like N(0, I)."""

from typing import NamedTuple

import numpy as np

from dawf.core.arrays import Array
from dawf.core.compiled import compiled
from dawf.methods.variational.low_rank import LowRank
from dawf.problem.reference import Reference


class Frames(NamedTuple):
    """white = mean + root · position, with one frame for each row, or a single one for all.

    The root is symmetric, and the identity outside the blocks of coordinates in `indices`.
    """

    mean: Array  # (row, size)
    indices: Array  # (block, k)
    root: Array  # (row, block, k, k)
    inverse_root: Array
    log_determinant: Array  # (row,), of the root

    @classmethod
    def from_eigenpairs(
        cls, mean: Array, indices: Array, variances: Array, directions: Array
    ) -> "Frames":
        sd = np.sqrt(variances)[..., None, :]
        roots = (directions * sd) @ directions.mT, (directions / sd) @ directions.mT
        return cls(mean, indices, *roots, np.log(sd).sum(axis=(1, 2, 3)))

    @classmethod
    def from_moments(cls, mean: Array, cov: Array) -> "Frames":
        variances, directions = np.linalg.eigh(cov[:, None])
        floor = 1e-14 * variances.max(axis=-1, keepdims=True)
        indices = np.arange(mean.shape[1])[None]
        return cls.from_eigenpairs(mean.copy(), indices, variances.clip(min=floor), directions)

    @classmethod
    def tempered(cls, reference: Reference, beta: Array) -> "Frames":
        """prior^(1-β) · reference^β for each β: the precision I + βH, where I + H is its own."""
        indices, directions = reference.indices, reference.directions
        precision = 1 / reference.variances
        variances = 1 / (1 + beta[:, None, None] * (precision - 1))
        along = np.einsum("bij,bi->bj", directions, reference.mean[indices])
        mean = np.outer(beta, reference.mean)
        pulled = beta[:, None, None] * variances * precision * along
        mean[:, indices] = np.einsum("bij,rbj->rbi", directions, pulled)
        return cls.from_eigenpairs(mean, indices, variances, directions)

    def to_white(self, position: Array) -> Array:
        return _multiply_blocks(self.root, self.indices, position) + self.mean

    def to_position(self, white: Array) -> Array:
        return _multiply_blocks(self.inverse_root, self.indices, white - self.mean)

    def pull(self, gradient: Array) -> Array:
        """From a gradient by `white` to one by the position."""
        return _multiply_blocks(self.root, self.indices, gradient)

    def log_ratio(self, position: Array, white: Array) -> Array:
        """The log of the reference's density over the prior's."""
        return _log_ratio(position, white) - self.log_determinant

    def take(self, rows: Array | slice) -> "Frames":
        if len(self.mean) == 1:
            return self
        own = (self.root[rows], self.inverse_root[rows], self.log_determinant[rows])
        return Frames(self.mean[rows], self.indices, *own)


class LowRankFrames(NamedTuple):
    """The same, about a Gaussian that differs from the prior in a few directions."""

    gaussian: LowRank
    mean: Array  # (row, size)
    sd: Array  # (row, rank)

    @classmethod
    def tempered(cls, gaussian: LowRank, beta: Array) -> "LowRankFrames":
        variances = 1 / (1 + np.outer(beta, gaussian.eigenvalues))
        mean = gaussian.scale(np.outer(beta, gaussian.mean), (1 + gaussian.eigenvalues) * variances)
        return cls(gaussian, mean, np.sqrt(variances))

    def to_white(self, position: Array) -> Array:
        return self.gaussian.scale(position, self.sd) + self.mean

    def to_position(self, white: Array) -> Array:
        return self.gaussian.scale(white - self.mean, 1 / self.sd)

    def pull(self, gradient: Array) -> Array:
        return self.gaussian.scale(gradient, self.sd)

    def log_ratio(self, position: Array, white: Array) -> Array:
        return _log_ratio(position, white) - np.log(self.sd).sum(axis=1)

    def take(self, rows: Array | slice) -> "LowRankFrames":
        return (
            self if len(self.mean) == 1 else self._replace(mean=self.mean[rows], sd=self.sd[rows])
        )


def _log_ratio(position: Array, white: Array) -> Array:
    return (np.vecdot(white, white) - np.vecdot(position, position)) / 2


@compiled
def _multiply_blocks(matrices: Array, indices: Array, vectors: Array) -> Array:
    product = vectors.copy()
    blocks, size = indices.shape
    piece = np.empty(size)
    for block in range(blocks):
        for row in range(len(vectors)):
            matrix = matrices[row % len(matrices), block]
            for j in range(size):
                piece[j] = vectors[row, indices[block, j]]
            for i in range(size):
                total = 0.0
                for j in range(size):
                    total += matrix[i, j] * piece[j]
                product[row, indices[block, i]] = total
    return product
