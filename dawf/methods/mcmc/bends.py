"""A learnt reference that follows a curved ridge, in whose ends chains would otherwise stick."""

from typing import NamedTuple

import numpy as np

from dawf.core.arrays import Array
from dawf.core.protocols import State
from dawf.methods.mcmc.frames import Frames

AXES = 2  # the widest directions, on whose squares and product the others may depend
BATCHES = 12
SIGNIFICANT = 2.5  # standard errors


class BentFrames(NamedTuple):
    """white = straight + a quadratic in `straight`'s widest directions, added across them.

    That shear keeps volumes, and is undone by subtracting the same term.
    """

    straight: Frames
    centre: Array  # (row, size)
    axes: Array  # (row, axis, size), over their standard deviations
    bend: Array  # (row, size, axis²)

    def to_white(self, position: Array) -> Array:
        white = self.straight.to_white(position)
        return white + self._shear(white)

    def to_position(self, white: Array) -> Array:
        return self.straight.to_position(white - self._shear(white))

    def log_ratio(self, position: Array, white: Array) -> Array:
        return self.straight.log_ratio(position, white)

    def take(self, rows: Array | slice) -> "BentFrames":
        if len(self.centre) == 1:
            return self
        return BentFrames(self.straight.take(rows), *(each[rows] for each in self[1:]))

    def _shear(self, white: Array) -> Array:
        return np.matvec(self.bend, _products(np.matvec(self.axes, white - self.centre)))


def fit_bend(draws: Array) -> State:
    """The fields of BentFrames, and the moments of the straightened `draws`, (draw, size)."""
    centre = draws.mean(axis=0)
    variances, directions = np.linalg.eigh(np.cov(draws.T))
    count = min(AXES, len(centre) - 1)
    across, axes = (
        directions[:, :-count],
        (directions / np.sqrt(variances.clip(min=1e-300))).T[-count:],
    )
    offsets, products = (draws - centre) @ across, _products((draws - centre) @ axes.T)

    # Least squares, with a standard error from batches. What may be noise is shrunk away, since
    # a false bend grows in the tails.
    design = np.hstack([products, (draws - centre) @ axes.T, np.ones((len(draws), 1))])
    solver = np.linalg.pinv(design, rcond=1e-8)
    fitted = solver @ offsets
    influence = solver[:, :, None] * (offsets - design @ fitted)
    by_batch = np.array([each.sum(axis=1) for each in np.array_split(influence, BATCHES, axis=1)])
    noise = SIGNIFICANT**2 * (by_batch**2).sum(axis=0)
    bend = across @ (fitted * (1 - noise / (fitted**2).clip(min=1e-300)).clip(min=0))[: count**2].T
    straightened = draws - products @ bend.T
    return {
        "bend_centre": centre,
        "bend_axes": axes,
        "bend": bend,
        "frame_mean": straightened.mean(axis=0),
        "frame_cov": np.cov(straightened.T),
    }


def _products(along: Array) -> Array:
    return (along[:, :, None] * along[:, None, :]).reshape(len(along), -1)
