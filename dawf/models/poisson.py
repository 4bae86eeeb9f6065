"""The Poisson coefficient benchmark of Aristoff and Bangerth (SIAM Review 65(4), 2023)."""

import numpy as np
from numpy.typing import ArrayLike

from dawf.core.arrays import Array, real_array
from dawf.core.compiled import compiled
from dawf.core.errors import InputError, SolveFailed
from dawf.models.checks import check_directions, finite_view
from dawf.models.frontal import Plan, factorize, solve
from dawf.models.poisson_mesh import CELLS, SENSORS, Mesh, benchmark_mesh


class Poisson:
    """−∇·(θ∇u) = 10 on the unit square, with u = 0 on its edge, on 32 × 32 bilinear elements.

    θ is constant on each of 8 × 8 cells, x fastest. The values are u at (i/14, j/14) for
    i, j = 1, ..., 13, y fastest.
    """

    batch_size = 8

    def __call__(self, theta: ArrayLike) -> Array:
        """(member, 64) -> (member, 169)."""
        checked = _coefficients(theta)
        return _solve(checked, factors_kept=1)[0]

    def linearize(self, theta: ArrayLike) -> "PoissonLinearization":
        """The same, as `.values`, with the exact `.tangent` and `.adjoint` at `theta`."""
        return PoissonLinearization(_coefficients(theta))


class PoissonLinearization:
    """The derivatives take one direction for each member, or any number if there is one member."""

    def __init__(self, theta: Array) -> None:
        self.values, factors, fluxes = _solve(theta, factors_kept=len(theta))
        self._base = theta, factors, fluxes

    def tangent(self, d_theta: ArrayLike) -> Array:
        """(member, 64) -> (member, 169)."""
        checked = finite_view(d_theta, "d_theta")
        check_directions(checked, "d_theta", len(self.values), (CELLS**2,))
        return _tangent(*benchmark_mesh(), *self._base, checked)

    def adjoint(self, cotangent: ArrayLike) -> Array:
        """(member, 169) -> (member, 64): the gradient of Σ cotangent·values for θ."""
        checked = finite_view(cotangent, "cotangent")
        check_directions(checked, "cotangent", len(self.values), (SENSORS**2,))
        return _adjoint(*benchmark_mesh(), *self._base, checked)


def _coefficients(theta: ArrayLike) -> Array:
    plain = type(theta) is np.ndarray and theta.dtype == np.float64
    checked = np.array(theta, order="C") if plain else real_array(theta, "theta")
    if checked.shape[1:] != (CELLS**2,):
        raise InputError(f"theta must be (member, {CELLS**2}), not {checked.shape}.")
    sound = (checked > 0) & (checked < np.inf)
    if not sound.all():
        member, cell = np.argwhere(~sound)[0]
        raise SolveFailed(
            f"theta must be positive and finite, but is {checked[member, cell]} in cell {cell}."
        )
    return checked


def _solve(theta: Array, factors_kept: int) -> tuple[Array, Array, Array]:
    """The values, the factors, and each cell's flux per unit θ through its edge nodes."""
    mesh, plan = benchmark_mesh()
    values, factors = np.empty((len(theta), SENSORS**2)), np.empty((factors_kept, plan.length))
    fluxes = np.empty((len(theta), *mesh.cell_nodes.shape))
    if not _forward(mesh, plan, theta, values, factors, fluxes):
        raise SolveFailed(
            f"The Poisson solve broke down: theta runs from {theta.min():.3g} to "
            f"{theta.max():.3g}, which is beyond double precision."
        )
    return values, factors, fluxes


@compiled
def _forward(
    mesh: Mesh, plan: Plan, theta: Array, values: Array, factors: Array, fluxes: Array
) -> bool:
    for member in range(len(theta)):
        factor, u = factors[member % len(factors)], mesh.load.copy()
        if not factorize(plan, theta[member], factor):
            return False
        solve(plan, factor, u)
        edges = _read_sensors(mesh, u, 1 / theta[member], values[member])
        np.dot(edges, mesh.stiffness, fluxes[member])
    return bool(np.isfinite(values).all())


@compiled
def _read_sensors(mesh: Mesh, u: Array, bubble_heights: Array, out: Array) -> Array:
    """Fill `out`, and return u on each cell's edge."""
    edges: Array = np.empty(mesh.cell_nodes.shape)
    for cell in range(len(edges)):
        for j in range(edges.shape[1]):
            edges[cell, j] = u[mesh.cell_nodes[cell, j]]
    for sensor, cell in enumerate(mesh.sensor_cells):
        total = mesh.sensor_bubbles[sensor] * bubble_heights[cell]
        for j in range(edges.shape[1]):
            total += mesh.sensor_weights[sensor, j] * edges[cell, j]
        out[sensor] = total
    return edges


@compiled
def _tangent(
    mesh: Mesh, plan: Plan, theta: Array, factors: Array, fluxes: Array, d_theta: Array
) -> Array:
    out = np.empty((len(d_theta), len(mesh.sensor_cells)))
    for direction in range(len(out)):
        member, change, u = direction % len(theta), d_theta[direction], np.zeros(len(mesh.load))
        for cell in range(len(change)):
            for j in range(fluxes.shape[2]):
                u[mesh.cell_nodes[cell, j]] -= change[cell] * fluxes[member, cell, j]
        u[-1] = 0
        solve(plan, factors[member], u)
        _read_sensors(mesh, u, -change / theta[member] ** 2, out[direction])
    return out


@compiled
def _adjoint(
    mesh: Mesh, plan: Plan, theta: Array, factors: Array, fluxes: Array, cotangent: Array
) -> Array:
    out = np.zeros((len(cotangent), theta.shape[1]))
    for direction in range(len(out)):
        member, gradient, dual = direction % len(theta), out[direction], np.zeros(len(mesh.load))
        for sensor, cell in enumerate(mesh.sensor_cells):
            weight = cotangent[direction, sensor]
            gradient[cell] -= weight * mesh.sensor_bubbles[sensor] / theta[member, cell] ** 2
            for j in range(fluxes.shape[2]):
                dual[mesh.cell_nodes[cell, j]] += weight * mesh.sensor_weights[sensor, j]
        dual[-1] = 0
        solve(plan, factors[member], dual)
        for cell in range(len(gradient)):
            total = 0.0
            for j in range(fluxes.shape[2]):
                total += dual[mesh.cell_nodes[cell, j]] * fluxes[member, cell, j]
            gradient[cell] -= total
    return out
