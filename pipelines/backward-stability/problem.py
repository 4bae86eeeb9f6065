"""Two flows that start a little apart: how well does their later difference tell their first?

These are theorems 1, 2 and 4 of Nickl and Titi, "On posterior consistency of data assimilation with
Gaussian process priors: the 2D Navier-Stokes equations", for ν = ½ and no forcing. Norms are RMS.
"""

from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from scipy.special import ndtr

import dawf
from dawf.models import NavierStokes, ScatteredVelocity
from dawf.recipes.flow import ObservedFlow, velocity_prior

LENGTH = 2 * np.pi
BANDS = (4, 20, 60)  # how many of the lowest modes a band-limited difference has
SIZES = np.geomspace(1e-6, 0.1, 6)


class Flows(NamedTuple):
    flow: NavierStokes
    start: NDArray
    waves: NDArray
    """Theorem 2's j⁻² cos(j(x − y))·(1, 1), as coefficients (j, mode)."""
    times: NDArray
    observations: list[int]


def two_flows(
    *,
    background: NonNegativeFloat = 0,
    observations: list[PositiveInt],
    waves: PositiveInt = 7,
    kmax: PositiveInt = 15,
    dt: PositiveFloat = 0.005,
    end: PositiveFloat = 0.4,
    seed: int,
) -> Flows:
    if waves > kmax or not observations:
        raise dawf.InputError(f"Give `observations`, and no more `waves` than kmax = {kmax}.")
    flow = NavierStokes(kmax=kmax, length=LENGTH, viscosity=0.5, dt=dt)
    start, j = (
        velocity_prior(flow.basis).draw(seed=seed),
        np.arange(1, waves + 1)[:, None, None, None],
    )
    x, y = np.mgrid[: 2 * kmax + 2, : 2 * kmax + 2] * LENGTH / (2 * kmax + 2)
    fields = np.cos(j * (x - y)) / j**2 * np.ones((2, 1, 1))
    start *= background / np.linalg.norm(start)
    return Flows(flow, start, flow.basis.project(fields), np.linspace(0, end, 21), observations)


def stability(flows: Flows, method: dawf.MAP, seed: int) -> xr.Dataset:
    (flow, start, waves, times, observations), rng = flows, np.random.default_rng(seed)

    def difference(changes: NDArray) -> NDArray:
        return flow.evolve(start + changes, times) - flow.evolve(start, times)

    gaps, j = difference(waves), np.arange(1, len(waves) + 1)
    squares = (gaps**2).sum(axis=-1)
    directions = [_least_felt(flows, band) for band in BANDS]
    limited = [difference(np.outer(SIZES, each))[:, -1] for each in directions]
    table = {
        "difference": (("j", "time"), np.sqrt(squares)),
        "heat_solution": (("j", "time"), np.exp(-np.outer(j**2, times)) / j[:, None] ** 2),
        "dirichlet_ratio": (("j", "time"), gaps**2 @ flow.basis.eigenvalues / squares),
        "band_limited_difference": (("band", "size"), np.linalg.norm(limited, axis=-1)),
    }
    detection = [_detection(flows, count, method, rng) for count in observations]
    table |= {
        name: (("observations", "j"), [each[name] for each in detection]) for name in detection[0]
    }
    labels = {
        "j": j,
        "time": times,
        "band": list(BANDS),
        "size": SIZES,
        "observations": observations,
    }
    return xr.Dataset(table, labels)


def _least_felt(flows: Flows, band: int) -> NDArray:
    """The unit change of the lowest modes that changes the final flow least, to first order."""
    flow = flows.flow
    modes = np.eye(flow.basis.size)[velocity_prior(flow.basis, modes=band).sd > 0]
    response = flow.linearize(flows.start, flows.times[-1:]).tangent(modes)[:, 0]
    return np.linalg.svd(response, full_matrices=False).U[:, -1] @ modes


def _detection(flows: Flows, count: int, method: dawf.MAP, rng: np.random.Generator) -> dict:
    """From `count` observations with unit noise in the second half of the times."""
    flow, start, waves, times, _ = flows
    observe = ScatteredVelocity(
        basis=flow.basis,
        times=rng.uniform(times[-1] / 2, times[-1], count),
        points=rng.uniform(0, LENGTH, (count, 2)),
        dt=flow.dt,
    )
    prior = velocity_prior(flow.basis, smoothness=2)  # each wave is one standard deviation or two
    model = ObservedFlow(flow=flow, times=observe.nodes, observe=observe, initial=prior)
    exact = model(start)[0]
    gaps = np.array([model(start + each)[0] - exact for each in waves]).reshape(len(waves), -1)
    kl = np.vecdot(gaps, gaps) / 2
    success = ndtr(np.sqrt(kl / 2))  # of the best test between the two flows
    fitted = dawf.run(model.problem(data=exact + rng.standard_normal(exact.shape), sd=1), method)
    sd = np.sqrt(fitted["posterior_variance"]["initial"].values) / prior.sd
    return {"kl": kl, "success": success, "sd_ratio": sd[abs(waves).argmax(axis=1)]}
