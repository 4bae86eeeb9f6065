"""The finite elements of the Poisson benchmark, condensed to the edges of the coefficient's cells.

The coefficient is constant in a cell, so the 9 nodes inside it can be eliminated once for all. What
is left on its 16 edge nodes is θ times a fixed matrix, with a load that does not depend on θ. The
inner nodes then follow from the edge nodes, plus a fixed bubble over θ.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from dawf.core.arrays import Array
from dawf.models import frontal

CELLS = 8  # along each side
ELEMENTS = 4  # along each side of a cell
SENSORS = 13  # along each side
SOURCE = 10.0


class Mesh(NamedTuple):
    cell_nodes: Array
    """(cell, 16). All nodes on the boundary share the last number."""
    stiffness: Array
    """(16, 16), for θ = 1."""
    load: Array
    """(node,), with zero for the boundary."""
    sensor_cells: Array
    sensor_weights: Array
    """(sensor, 16), on the edge nodes of the sensor's cell."""
    sensor_bubbles: Array
    """What each sensor reads with zero on the edge of its cell, for θ = 1."""


@cache
def benchmark_mesh() -> tuple[Mesh, frontal.Plan]:
    local = np.indices((ELEMENTS + 1,) * 2).reshape(2, -1)
    inner = (local % ELEMENTS > 0).all(axis=0)
    stiffness, load = _cell_system()
    inverse = np.linalg.inv(stiffness[np.ix_(inner, inner)])
    extension, bubble = np.eye(len(load))[:, ~inner], np.zeros(len(load))
    extension[inner] = -inverse @ stiffness[np.ix_(inner, ~inner)]
    bubble[inner] = inverse @ load[inner]

    cell_y, cell_x = np.divmod(np.arange(CELLS**2), CELLS)
    x, y = ELEMENTS * np.stack([cell_x, cell_y])[:, :, None] + local[:, None, ~inner]
    side = CELLS * ELEMENTS
    labels = np.where((x % side > 0) & (y % side > 0), x * side + y, side**2)
    cell_nodes = np.unique(labels, return_inverse=True)[1].reshape(labels.shape)
    free = int(cell_nodes.max())
    total_load = np.bincount(cell_nodes.ravel(), np.tile(load @ extension, CELLS**2))
    total_load[free] = 0

    cell, offset = np.divmod(CELLS * np.arange(1, SENSORS + 1) / (SENSORS + 1), 1)
    hats = np.maximum(0, 1 - np.abs(ELEMENTS * offset[:, None] - np.arange(ELEMENTS + 1)))
    readings = np.kron(hats, hats)
    mesh = Mesh(
        cell_nodes=cell_nodes.astype(np.uint32),
        stiffness=extension.T @ stiffness @ extension,
        load=total_load,
        sensor_cells=np.add.outer(cell, CELLS * cell).ravel().astype(np.uint32),
        sensor_weights=readings @ extension,
        sensor_bubbles=readings @ bubble,
    )
    # Nested dissection: squares of 2, 4 and 8 cells a side.
    levels = [cell_x // width + CELLS * (cell_y // width) for width in (2, 4, 8)]
    return mesh, frontal.plan(mesh.stiffness, cell_nodes, free, levels)


def _cell_system() -> tuple[Array, Array]:
    """The stiffness matrix and the load of one cell's bilinear elements, as tensor products."""
    slopes = np.diff(np.eye(ELEMENTS + 1), axis=0)
    means = np.abs(slopes) / 2
    stiffness = slopes.T @ slopes
    mass = means.T @ means + stiffness / 12
    widths = mass.sum(axis=1) / (CELLS * ELEMENTS)
    return np.kron(stiffness, mass) + np.kron(mass, stiffness), SOURCE * np.kron(widths, widths)
