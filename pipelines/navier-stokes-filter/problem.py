"""Kolmogorov flow, which is chaotic, seen through a few noisy velocity sensors."""

import numpy as np
import scipy.sparse
import xarray as xr
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

import dawf
from dawf.models import FlowAdvance, NavierStokes, StochasticFlowAdvance

LENGTH = 2 * np.pi
SPIN_UP = 30.0


def forced_flow(
    *,
    grid: PositiveInt = 128,
    viscosity: PositiveFloat = 0.02,
    dt: PositiveFloat = 0.005,
    stochastic_forcing: NonNegativeFloat = 0.0,
    sensors: PositiveInt = 100,
    noise: PositiveFloat = 0.1,
    interval: PositiveFloat = 0.2,
    cycles: PositiveInt = 120,
    available_members: PositiveInt = 40,
    seed: int,
) -> dawf.FilteringProblem:
    """The truth and a free run start as independent states of the flow, and the members as
    snapshots of a third run.

    With `stochastic_forcing`, each mode also gets white noise of that size times |k|⁻².
    """
    rng, x = np.random.default_rng(seed), np.arange(grid) * LENGTH / grid
    force = np.zeros((2, grid, grid))
    force[0] = np.sin(4 * x)  # along x, varying with y
    flow = NavierStokes(
        kmax=(grid - 1) // 3, length=LENGTH, viscosity=viscosity, dt=dt, forcing=force
    )
    basis, times = flow.basis, interval * np.arange(1, cycles + 1)
    nudges = 0.1 * rng.standard_normal((3, basis.size)) / basis.eigenvalues
    truth, free, source = flow.evolve(nudges, [SPIN_UP])[:, 0]
    snapshots = basis.velocity(flow.evolve(source, 2.0 * np.arange(available_members))[0], grid)
    # The forcing is the same at every x, and repeats four times in y.
    shifts = rng.integers([grid, 4], size=(available_members, 2)) * [1, grid // 4]
    members = [np.roll(each, shift, (1, 2)) for each, shift in zip(snapshots, shifts, strict=True)]
    advance = FlowAdvance(flow=flow)
    if stochastic_forcing:
        advance = StochasticFlowAdvance(
            flow=flow, rates=(stochastic_forcing / basis.eigenvalues) ** 2
        )

    cells = rng.choice(grid**2, sensors, replace=False)
    picked = np.concatenate([cells, grid**2 + cells])
    problem = dawf.twin(
        initial=xr.DataArray(
            np.array(members),
            dims=("member", "component", "x", "y"),
            coords={"component": ["u", "v"], "x": x, "y": x},
            name="velocity",
        ),
        advance=advance,
        observe=scipy.sparse.eye_array(2 * grid**2, format="csr")[picked],
        noise=dawf.Gaussian(sd=noise),
        times=times,
        truth=basis.velocity(truth, grid),
        seed=seed,
    )

    true_fields = problem.truth.reshape(cycles, 2, grid, grid)
    free_fields = basis.velocity(flow.evolve(free, times)[0], grid)
    return problem.with_constants(
        {
            "free_run_rmse": (
                "time",
                np.sqrt(((free_fields - true_fields) ** 2).mean(axis=(1, 2, 3))),
            ),
            "last_truth": (("component", "x", "y"), true_fields[-1]),
            "last_free_run": (("component", "x", "y"), free_fields[-1]),
            "sensor_position": (("axis", "sensor"), x[np.stack(np.divmod(cells, grid))]),
        }
    )
