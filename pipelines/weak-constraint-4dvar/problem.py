"""The initial velocity and the forcing of 2D Navier–Stokes, from noisy velocities on a grid.

This is section 4 of Hoang, Law and Stuart, "Determining white noise forcing from Eulerian
observations in the Navier-Stokes equation". The posterior's mode is weak-constraint 4D-Var.
"""

from typing import Any, Literal

import numpy as np
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

import dawf
from dawf.models import GridVelocity, NavierStokes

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
    observe, wavenumber = GridVelocity(basis=basis, n=grid), np.hypot(*basis.wavenumbers.T)
    shape = wavenumber**-2.5
    parts: dict[str, Any] = {"initial": dawf.Gaussian(sd=1.5 * shape / np.linalg.norm(shape))}
    # W is the forcing itself, or the integral of a force that is constant over each step.
    name, integral = "W", None
    if forcing == "white":
        parts[name] = dawf.QWiener(times=times, rates=wavenumber**-4)
    elif forcing == "ornstein-uhlenbeck":
        name, integral, sd = "force", dt * np.tri(steps), wavenumber**-2 / np.sqrt(2 * timescale)
        parts[name] = dawf.OrnsteinUhlenbeck(times=times, sd=sd, timescale=timescale)
    prior = dawf.Independent(parts)

    def wiener(unknown: dict) -> np.ndarray | None:
        return unknown.get(name) if integral is None else integral @ unknown[name]

    def evolve(unknown: dict) -> np.ndarray:
        return flow.evolve(unknown["initial"], times, wiener=wiener(unknown))

    def outputs(velocity: np.ndarray) -> tuple:
        return observe(velocity), {"velocity": velocity}

    def linearize(unknown: dict) -> tuple:
        base = flow.linearize(unknown["initial"], times, wiener=wiener(unknown))

        def adjoint(cotangent: np.ndarray) -> dict:
            initial, path = base.adjoint(observe.adjoint(cotangent))
            if path is None:
                return {"initial": initial}
            return {"initial": initial, name: path if integral is None else integral.T @ path}

        return outputs(base.path), adjoint, lambda d: observe(base.tangent(d["initial"], wiener(d)))

    truth = prior.draw(1, seed=data_seed)
    velocity = evolve(truth)[0]
    data = observe(velocity)
    forward = dawf.batched(lambda unknown: outputs(evolve(unknown)), size=8)
    return dawf.InverseProblem(
        prior=prior,
        forward=dawf.differentiable(forward, linearize=linearize),
        data=data + noise * np.random.default_rng(data_seed).standard_normal(data.shape),
        noise=dawf.Gaussian(sd=noise),
        dims={
            "initial": ["mode"],
            "velocity": ["time", "mode"],
            "data": ["time", "component", "x", "y"],
        },
        coords={"time": times} | {label: ("mode", each) for label, each in basis.coords.items()},
        constants={key: (["time", "mode"][3 - each.ndim :], each[0]) for key, each in truth.items()}
        | {"length": LENGTH},
    )
