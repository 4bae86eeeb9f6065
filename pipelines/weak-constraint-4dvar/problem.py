"""The initial velocity and the forcing of 2D Navier–Stokes, from noisy velocities on a grid.

This is section 4 of Hoang, Law and Stuart, "Determining white noise forcing from Eulerian
observations in the Navier-Stokes equation". The posterior's mode is weak-constraint 4D-Var.
"""

from typing import Literal

import numpy as np
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

import dawf
from dawf.models import GridVelocity, NavierStokes
from dawf.recipes.flow import ObservedFlow, measured, velocity_prior

TWIN_NOISE = 1.6


def initial_and_forcing(
    *,
    forcing: Literal["white", "ornstein-uhlenbeck", "none"] = "white",
    timescale: PositiveFloat = 0.03,
    kmax: PositiveInt = 15,
    grid: PositiveInt = 32,
    noise: PositiveFloat | None = None,
    length: PositiveFloat = 2.0,
    speed: PositiveFloat = 1.5,
    viscosity: PositiveFloat = 0.1,
    dt: PositiveFloat = 0.01,
    steps: PositiveInt = 10,
    data_seed: NonNegativeInt = 0,
    data: dawf.Measurements | None = None,
) -> dawf.InverseProblem:
    """A twin experiment, unless there are `data`, whose errors are then the noise by default.

    The Ornstein–Uhlenbeck force tends to the white one as `timescale` → 0.
    """
    flow = NavierStokes(kmax=kmax, length=length, viscosity=viscosity, dt=dt)
    basis, own = flow.basis, data and measured(flow, data, noise)
    times = own.steps if own else dt * np.arange(1, steps + 1)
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
        times=own.observe.nodes if own else times,
        observe=own.observe if own else GridVelocity(basis=basis, n=grid),
        initial=velocity_prior(basis, smoothness=2.5, speed=speed),
        forcing=paths.get(forcing),
        outputs=None if own else lambda unknown, velocity: {"velocity": velocity},
    )
    if own:
        return model.problem(data=own.values, sd=own.sd, constants={"length": length})
    truth, sd = model.prior.draw(1, seed=data_seed), noise or TWIN_NOISE
    named, exact = truth if isinstance(truth, dict) else {"initial": truth}, model(truth)[0][0]
    return model.problem(
        data=exact + sd * np.random.default_rng(data_seed).standard_normal(exact.shape),
        sd=sd,
        dims={"velocity": ["time", "mode"], "data": ["time", "component", "x", "y"]},
        coords={"time": times},
        constants={key: (["time", "mode"][3 - each.ndim :], each[0]) for key, each in named.items()}
        | {"length": length},
    )
