"""The white-noise forcing W of 2D Navier–Stokes, from noisy velocities at every time step.

This is section 5 of Hoang, Law and Stuart, "Determining white noise forcing from Eulerian
observations in the Navier-Stokes equation".
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

import dawf
from dawf.models import GridVelocity, LowModes, NavierStokes, WalledNavierStokes
from dawf.recipes.flow import ObservedFlow, measured

Array = NDArray[np.float64]

LENGTH = 2.0  # makes A = π²|k|², so that Q = π⁴A⁻² has the eigenvalues |k|⁻⁴
TWIN_NOISE = 1.6
PLOTTED = (1, 4, 8)  # the modes (0, k) of the paper's figures


def forcing_problem(
    *,
    observations: Literal["grid", "modes"] = "grid",
    boundary: Literal["periodic", "walls"] = "periodic",
    kmax: PositiveInt = 15,
    grid: PositiveInt = 32,
    noise: PositiveFloat | None = None,
    viscosity: PositiveFloat = 0.1,
    dt: PositiveFloat = 0.01,
    steps: PositiveInt = 10,
    nonlinear: bool = True,
    data_seed: NonNegativeInt = 0,
    data: dawf.Measurements | None = None,
    initial_field: Path | None = None,
) -> dawf.InverseProblem:
    """A twin experiment, unless there are `data`: the truth is a draw from the prior.

    The velocity is observed on a `grid`² mesh with standard deviation `noise`. With
    `observations="modes"`, the data are the modes |k| < 4 of those same noisy fields. With walls,
    there are as many modes as `kmax` gives without them, and |k| is √eigenvalue / π.
    """
    kind, size = NavierStokes, {"kmax": kmax}
    if boundary == "walls":
        kind, size = WalledNavierStokes, {"modes": 4 * kmax * (kmax + 1)}
    flow, linear = (
        kind(**size, length=LENGTH, viscosity=viscosity, dt=dt, nonlinear=each)
        for each in (nonlinear, False)
    )
    if data or initial_field:
        return measured_problem(flow, data, initial_field, noise)
    noise = noise or TWIN_NOISE
    basis, times, wavenumber = flow.basis, dt * np.arange(1, steps + 1), flow.basis.orders
    prior = dawf.QWiener(times=times, rates=wavenumber**-4)

    initial = draw_by_shells(basis, 1, np.random.default_rng(0))[0] * wavenumber**-2.5
    initial *= 1.5 / np.linalg.norm(initial)  # the RMS speed
    truth_rng, noise_rng = np.random.default_rng(data_seed).spawn(2)
    truth = prior(draw_by_shells(basis, steps, truth_rng).ravel())
    true_velocity = flow.evolve(initial, times, wiener=truth[None])[0]
    fields = basis.velocity(true_velocity, grid)
    fields += noise * noise_rng.standard_normal(fields.shape)

    # The noise on the grid amounts to independent noise on each mode that the grid resolves.
    noisy_modes, mode_noise = basis.project(fields), noise / grid
    observed = 2 * shells(basis) < grid
    observe: GridVelocity | LowModes = GridVelocity(basis=basis, n=grid)
    values, sd, data_dims = fields, noise, ["time", "component", "x", "y"]
    if observations == "modes":
        observe, observed = LowModes(basis=basis, below=4), observed & (wavenumber < 4)
        values, sd, data_dims = observe(noisy_modes), mode_noise, ["time", "observed_mode"]

    plotted = [k for k in PLOTTED if k <= kmax]
    columns = [
        np.abs(wavenumber - k).argmin() if boundary == "walls" else basis.index((0, k), "cos")
        for k in plotted
    ]
    model = ObservedFlow(
        flow=flow,
        times=times,
        observe=observe,
        initial=initial,
        forcing=prior,
        outputs=lambda paths, velocity: {"velocity": velocity, "W_plotted": paths[:, :, columns]},
    )

    def residual(white: Array) -> Array:
        velocity = flow.evolve(initial, times, wiener=prior(white.ravel())[None])[0]
        return (noisy_modes - velocity) * observed / mode_noise

    # With the nonlinear term off, one solve for each time gives every mode's response at once.
    kicks = prior(np.repeat(np.eye(steps), basis.size, axis=1))
    response = linear.evolve(np.zeros(basis.size), times, wiener=kicks) * observed / mode_noise

    return model.problem(
        data=values,
        sd=sd,
        reference=per_mode_reference(response.T, residual),
        dims={"velocity": ["time", "mode"], "W_plotted": ["time", "k"], "data": data_dims},
        coords={"time": times, "k": plotted, "place": ("k", columns)},
        constants={
            "W": (["time", "mode"], truth),
            "velocity": (["time", "mode"], true_velocity),
            "initial_velocity": ("mode", initial),
            "rate": ("mode", prior.rates),
            "length": LENGTH,
        },
    )


def measured_problem(
    flow: NavierStokes,
    data: dawf.Measurements | None,
    initial_field: Path | None,
    noise: float | None,
) -> dawf.InverseProblem:
    """`initial_field` is a .npy file of the velocity at time 0, as (2, n, n)."""
    if not (data and initial_field and initial_field.is_file()):
        raise dawf.InputError(
            "Your own [data] go with an `initial_field`, a .npy file of the velocity at time 0. If "
            "that is unknown, use weak-constraint-4dvar."
        )
    own = measured(flow, data, noise)
    field = flow.solve(np.load(initial_field)[None], [0])[0, 0]  # which warns of what it drops
    model = ObservedFlow(
        flow=flow,
        times=own.observe.nodes,
        observe=own.observe,
        initial=flow.basis.project(field),
        forcing=dawf.QWiener(times=own.steps, rates=flow.basis.orders**-4),
    )
    return model.problem(data=own.values, sd=own.sd)


def per_mode_reference(jacobian: Array, residual: Callable[[Array], Array]) -> dawf.Reference:
    """The linear problem's exact covariances, centred by damped Gauss–Newton steps on the real one.

    `jacobian` is (mode, time of the datum, time of the increment). `residual` takes white
    coordinates as (time, mode) to the misfit of the modes in units of their noise.
    """
    modes, steps, _ = jacobian.shape
    cov = np.linalg.inv(np.eye(steps) + jacobian.mT @ jacobian)
    centre = np.zeros((steps, modes))
    for _ in range(40):
        downhill = np.einsum("mij,im->jm", jacobian, residual(centre)) - centre
        centre += 0.5 * np.einsum("mij,jm->im", cov, downhill)
    return dawf.Reference(mean=centre, cov=cov, indices=np.arange(centre.size).reshape(steps, -1).T)


def draw_by_shells(basis: Any, count: int, rng: np.random.Generator) -> Array:
    """Standard normals (count, mode), lowest modes first, so that they do not depend on kmax."""
    order = np.argsort(shells(basis), kind="stable")
    numbers = np.empty((count, basis.size))
    numbers[:, order] = rng.standard_normal((basis.size, count)).T
    return numbers


def shells(basis: Any) -> Array:
    """The most waves that each mode has along an axis."""
    return np.abs(basis.wavenumbers).max(axis=1) if hasattr(basis, "wavenumbers") else basis.orders
