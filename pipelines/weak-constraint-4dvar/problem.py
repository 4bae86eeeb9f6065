"""The initial velocity and the forcing of 2D Navier–Stokes, from noisy velocities on a grid.

This is section 4 of Hoang, Law and Stuart, "Determining white noise forcing from Eulerian
observations in the Navier-Stokes equation". The posterior's mode is weak-constraint 4D-Var.
"""

from typing import Literal

import numpy as np
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

import dawf
from dawf.models import GridVelocity, NavierStokes
from dawf.recipes.flow import ObservedFlow, velocity_prior

LENGTH = 2.0


def initial_and_forcing(
    *,
    forcing: Literal["white", "ornstein-uhlenbeck", "none"] = "white",
    timescale: PositiveFloat = 0.03,
    kmax: PositiveInt = 15,
    grid: PositiveInt = 32,
    noise: PositiveFloat = 1.6,
    viscosity: PositiveFloat = 0.1,
    dt: PositiveFloat = 0.01,
    steps: PositiveInt = 10,
    data_seed: NonNegativeInt = 0,
) -> dawf.InverseProblem:
    """A twin experiment. The Ornstein–Uhlenbeck force tends to the white one as `timescale` → 0."""
    flow = NavierStokes(kmax=kmax, length=LENGTH, viscosity=viscosity, dt=dt)
    basis, times = flow.basis, dt * np.arange(1, steps + 1)
    paths = {
        "white": dawf.QWiener(times=times, rates=basis.orders**-4),
        "ornstein-uhlenbeck": dawf.OrnsteinUhlenbeck(
            times=times,
            sd=basis.orders**-2 / np.sqrt(2 * timescale),
            timescale=timescale,
            name="force",
        ),
    }
    model = ObservedFlow(
        flow=flow,
        times=times,
        observe=GridVelocity(basis=basis, n=grid),
        initial=velocity_prior(basis, smoothness=2.5, speed=1.5),
        forcing=paths.get(forcing),
        outputs=lambda unknown, velocity: {"velocity": velocity},
    )
    truth = model.prior.draw(1, seed=data_seed)
    named, data = truth if isinstance(truth, dict) else {"initial": truth}, model(truth)[0][0]
    return model.problem(
        data=data + noise * np.random.default_rng(data_seed).standard_normal(data.shape),
        sd=noise,
        dims={"velocity": ["time", "mode"], "data": ["time", "component", "x", "y"]},
        coords={"time": times},
        constants={key: (["time", "mode"][3 - each.ndim :], each[0]) for key, each in named.items()}
        | {"length": LENGTH},
    )
