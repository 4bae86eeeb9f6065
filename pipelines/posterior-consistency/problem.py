"""The initial velocity of a 2D flow, from N noisy velocities at random times and places.

These are theorems 3 and 5, and equation 39, of Nickl and Titi, "On posterior consistency of data
assimilation with Gaussian process priors: the 2D Navier-Stokes equations". Norms are RMS.
"""

from typing import Literal, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from pydantic import PositiveFloat, PositiveInt

import dawf
from dawf.models import NavierStokes, ScatteredVelocity
from dawf.recipes.flow import ObservedFlow, velocity_prior

LENGTH = 2 * np.pi
FIRST_TIME = {"T0 = 0": 0, "T0 > 0": 0.5, "T0 = T": 1, "band-limited": 0.5}  # as shares of T


class Experiment(NamedTuple):
    problem: dawf.InverseProblem
    model: ObservedFlow
    truth: NDArray
    window: NDArray
    """Times across (T0, T]."""
    horizon: NDArray
    """Times up to the forecast's."""
    smoothness: float


def scattered_problem(
    *,
    case: Literal["T0 = 0", "T0 > 0", "T0 = T", "band-limited"] = "T0 = 0",
    observations: PositiveInt = 1000,
    smoothness: PositiveFloat = 4.0,
    band: PositiveInt = 8,
    kmax: PositiveInt = 10,
    viscosity: PositiveFloat = 0.5,
    dt: PositiveFloat = 0.05,
    end: PositiveFloat = 1.0,
    forecast: PositiveFloat = 2.0,
    nonlinear: bool = True,
    seed: int,
) -> Experiment:
    """The truth is fixed. The `seed` draws the times, the places and the unit noise."""
    force = np.zeros((2, 8, 8))
    force[0] = np.sin(np.arange(8) * LENGTH / 8)
    flow = NavierStokes(
        kmax=kmax, length=LENGTH, viscosity=viscosity, dt=dt, forcing=force, nonlinear=nonlinear
    )
    basis, start = flow.basis, FIRST_TIME[case] * end
    modes = band if case == "band-limited" else None
    prior = velocity_prior(basis, smoothness=smoothness, observations=observations, modes=modes)
    # Just smooth enough to lie in H^smoothness, with signs that do not depend on kmax.
    signs = np.sign(np.sin(basis.wavenumbers @ [12.9898, 78.233] + 2 * basis.coords["sine"]))
    truth = signs * basis.orders ** -(smoothness + 1.1) * (prior.sd > 0)

    # Drawn row by row, so that fewer observations are a part of more.
    place_rng, noise_rng = np.random.default_rng(seed).spawn(2)
    uniform = place_rng.random((observations, 3))
    observe = ScatteredVelocity(
        basis=basis,
        times=end - (end - start) * uniform[:, 0],
        points=LENGTH * uniform[:, 1:],
        dt=dt,
    )
    model = ObservedFlow(flow=flow, times=observe.nodes, observe=observe, initial=prior)
    data = model(truth)[0] + noise_rng.standard_normal((observations, 2))
    window = start + (end - start) * (np.arange(20) + 0.5) / 20
    horizon = np.linspace(0, max(end, forecast), 41)
    return Experiment(model.problem(data=data, sd=1), model, truth, window, horizon, smoothness)


def errors(experiment: Experiment, method: dawf.PCN, seed: int) -> xr.Dataset:
    problem, model, truth, window, horizon, smoothness = experiment
    sampled = dawf.run(problem, method, seed=seed)
    mode = dawf.run(problem, dawf.MAP(starts=1, draws=0, tolerance=1), seed=seed)
    starts = np.array([truth, sampled["posterior_mean"]["initial"], mode["map"]["initial"]])

    def gaps(times: NDArray) -> xr.DataArray:
        paths = model.path(starts, times)
        norms = np.linalg.norm(paths[1:] - paths[0], axis=-1)
        return xr.DataArray(norms, {"estimate": ["mean", "MAP"]}, ("estimate", "time"))

    ahead = gaps(horizon)
    distances = np.linalg.norm(sampled["posterior"]["initial"].values - truth, axis=-1)
    return xr.Dataset(
        {
            "initial_error": ahead[:, 0],
            "prediction_error": np.sqrt((gaps(window) ** 2).mean("time")),
            "forecast_error": ahead[:, -1],
            "worst_error": ahead.max("time"),
            "radius": np.quantile(distances, 0.95),
            "r_hat": sampled["diagnostics"]["r_hat"].max(),
            "ess_bulk": sampled["diagnostics"]["ess_bulk"].min(),
            "usable": not (sampled.attrs["warnings"] or mode.attrs["warnings"]),
            "bound_exponent": -smoothness / (2 * smoothness + 2),
        }
    )
