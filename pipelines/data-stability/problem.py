"""The posterior is Lipschitz in the data, in the Hellinger distance.

These are theorems 2 and 3 of Hoang, Law and Stuart, "Determining white noise forcing from Eulerian
observations in the Navier-Stokes equation", on the problem of its section 5.
"""

from typing import Literal, NamedTuple

import numpy as np
import xarray as xr
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

import dawf
from dawf.models import FourierBasis, GridVelocity, NavierStokes
from dawf.recipes.flow import ObservedFlow, velocity_prior

LENGTH = 2.0
NEARBY = 0.15  # Hellinger distances below this need no draws of their own
LINEAR = 0.3  # and rates are fitted below this


class Problems(NamedTuple):
    base: dawf.InverseProblem
    perturbed: dict[float, dawf.InverseProblem]
    truncated: dict[int, dawf.InverseProblem]


def perturbed_problems(
    *,
    unknown: Literal["forcing", "forcing and initial velocity"] = "forcing",
    perturbations: list[PositiveFloat],
    solver_kmax: list[PositiveInt],
    kmax: PositiveInt = 15,
    grid: PositiveInt = 32,
    noise: PositiveFloat = 1.6,
    viscosity: PositiveFloat = 0.1,
    dt: PositiveFloat = 0.01,
    steps: PositiveInt = 10,
    nonlinear: bool = True,
    data_seed: NonNegativeInt = 0,
) -> Problems:
    """All on one prior. The data move along one random direction, or else the solver is cut."""
    if not perturbations or not solver_kmax or max(solver_kmax) >= kmax:
        raise dawf.InputError(f"Give `perturbations`, and a `solver_kmax` of values under {kmax}.")
    basis, times = FourierBasis(kmax=kmax, length=LENGTH), dt * np.arange(1, steps + 1)
    initial = velocity_prior(basis, smoothness=2.5, speed=1.5)

    def model(kmax: int) -> ObservedFlow:
        flow = NavierStokes(
            kmax=kmax, length=LENGTH, viscosity=viscosity, dt=dt, nonlinear=nonlinear
        )
        return ObservedFlow(
            flow=flow,
            times=times,
            observe=GridVelocity(basis=flow.basis, n=grid),
            initial=initial.draw(seed=data_seed) if unknown == "forcing" else initial,
            forcing=dawf.QWiener(times=times, rates=basis.orders**-4),
            basis=basis,
        )

    full, rng = model(kmax), np.random.default_rng(data_seed)
    exact = full(full.prior(rng.standard_normal((1, full.prior.size))))[0]
    error, direction = rng.standard_normal((2, *exact.shape))
    data, direction = exact + noise * error, noise * direction / np.sqrt(np.mean(direction**2))
    return Problems(
        full.problem(data=data, sd=noise),
        {
            size: full.problem(data=data + size * direction, sd=noise)
            for size in sorted(perturbations)
        },
        {each: model(each).problem(data=data, sd=noise) for each in sorted(solver_kmax)},
    )


def distances(problems: Problems, method: dawf.PCN, seed: int) -> xr.Dataset:
    base = dawf.run(problems.base, method, seed=seed)

    def compared(other: dawf.InverseProblem, guess: float, own_seed: int) -> xr.Dataset:
        result = None if guess < NEARBY else dawf.run(other, method, seed=own_seed)
        found = dawf.distance(problems.base, base, other, result)
        return found.assign(converged=not found.attrs["warnings"])

    # The theorem's own slope tells which perturbations are near enough to share the draws.
    sizes = list(problems.perturbed)
    slope = compared(problems.perturbed[sizes[0]], 0, seed)["hellinger"].item() / sizes[0]
    near = {size: each for size, each in problems.perturbed.items() if slope * size < NEARBY}
    parts = [
        compared(problems.perturbed[size], 1, seed + 1 + n).expand_dims(other=[size])
        for n, size in enumerate(sizes)
        if size not in near
    ]
    if near:
        shared = dawf.distances(problems.base, base, near)
        parts.insert(
            0, shared.assign(converged=("other", [not shared.attrs["warnings"]] * len(near)))
        )
    by_data = xr.concat(parts, "other").rename(other="perturbation")
    by_data["usable"] = by_data["converged"] & (by_data["hellinger"] < LINEAR)
    by_solver = xr.concat(
        [
            compared(each, 1, seed + 100 + kmax).expand_dims(solver_kmax=[kmax])
            for kmax, each in problems.truncated.items()
        ],
        "solver_kmax",
    )
    return xr.merge([by_data, by_solver.rename({name: f"solver_{name}" for name in by_solver})])
