"""Experiments that share a kernel, and the two inverse problems that their measurements pose."""

import functools
from collections.abc import Callable, Hashable, Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dawf.core.arrays import Array, finite_array, positive_number
from dawf.core.errors import InputError, unknown_name
from dawf.core.model import batched
from dawf.core.randomness import Purpose, generator
from dawf.core.settings import keywords
from dawf.models.chemotaxis import KellerSegel, Kinetic
from dawf.models.chemotaxis.box import complaint
from dawf.problem.inverse import InverseProblem
from dawf.problem.priors.gaussian import Gaussian
from dawf.recipes.chemotaxis.design import Design
from dawf.recipes.chemotaxis.priors import KernelPrior
from dawf.recipes.chemotaxis.surrogate import Surrogate

Model = Literal["kinetic", "keller-segel"]
Parameters = Mapping[str, Array]

MAX_BATCH = 32
VALUES_IN_A_BATCH = 2**19
# A kernel that changes in time is tried at this many times, and dt keeps a margin for the others.
TRIAL_TIMES, MARGIN = 65, 0.9


class Assay:
    """Experiments that start from the densities `initial`, with one kernel drawn from `kernels`.

    `initial` is ([experiment,] *grid), or maps the experiments' names to densities. `headings` and
    `directions` are as in `Kinetic`. Both models step by `dt`, so that they differ by ε alone. Its
    default is the longest that is stable for every draw.
    """

    @keywords
    def __init__(
        self,
        *,
        kernels: KernelPrior,
        initial: ArrayLike | Mapping[Any, ArrayLike],
        epsilon: float,
        headings: ArrayLike = 1.0,
        directions: int | None = None,
        dt: float | None = None,
    ) -> None:
        if not isinstance(kernels, KernelPrior):
            raise InputError(f"`kernels` must be a KernelPrior, not {type(kernels).__name__}.")
        self.kernels, self.box, self.headings = kernels, kernels.box, headings
        self.dt = None if dt is None else positive_number(dt, "dt")
        self._kinetic = Kinetic(box=self.box, epsilon=epsilon, dt=1, directions=directions)
        self.epsilon, self.velocities = self._kinetic.epsilon, self._kinetic.velocities
        named = (
            initial
            if isinstance(initial, Mapping)
            else dict(enumerate(self.box.densities(initial)))
        )
        self.experiments: list[Hashable] = list(named)
        self.initial = self.box.densities(list(named.values()))
        self.step(until=0)

    def problem(
        self,
        measurements: Any,
        *,
        model: Model = "kinetic",
        noise: float | None = None,
        surrogate: bool = True,
        keep_density: bool = False,
        truth: Mapping[str, ArrayLike] | None = None,
    ) -> InverseProblem:
        """The posterior of the kernel under `model`, with D and Γ as derived outputs.

        `noise` is the error of the rows that have none. With `surrogate`, samplers screen the
        kinetic model's proposals by Keller–Segel. A known `truth` is stored with the result.
        """
        rows = Design(measurements, self.box, self.experiments)
        data, errors = rows.values(), rows.errors(noise)
        solve = self._solver(model, rows.times)

        def outputs(parameters: Parameters, warn: bool = False) -> tuple[Array, dict[str, Array]]:
            kernel = self.kernels.kernel(parameters)
            density = solve(kernel, warn=warn)
            derived = self._push_forward(kernel, rows.times, len(density))
            derived["edge_share"] = self.box.edge_share(density).max(axis=(1, 2))
            derived["dip"] = self.box.dip(density).max(axis=(1, 2))
            return rows.predict(density), derived | ({"density": density} if keep_density else {})

        # A stray proposal may reach the edge and do no harm, so a typical kernel is checked now,
        # and the posterior at the end.
        prior = self.kernels.prior
        typical = prior(np.zeros((1, prior.size))) if truth is None else self._members(truth)
        derived = outputs(typical, warn=True)[1]
        dims, coords = self._labels(derived, rows.times)
        known = {name: (dims[name], each[0]) for name, each in {**typical, **derived}.items()}

        size = int(np.clip(VALUES_IN_A_BATCH // self._values(rows.times), 1, MAX_BATCH))
        cheap = Surrogate(
            kernels=self.kernels,
            initial=self.initial,
            rows=rows,
            dt=self.step(until=rows.times.max()),
            directions=self.velocities.directions,
        )
        return InverseProblem(
            prior=prior,
            forward=batched(outputs, size=size),
            surrogate=batched(cheap.predict) if surrogate and model == "kinetic" else None,
            review=_review,
            data=data,
            noise=Gaussian(sd=errors),
            dims=dims | {"data": ["measurement"]},
            coords=coords | rows.coords,
            constants=None if truth is None else known | coords,
        )

    def simulate(
        self,
        design: pd.DataFrame,
        *,
        truth: Mapping[str, ArrayLike],
        model: Model = "kinetic",
        noise: float | None = None,
        seed: int = 0,
    ) -> pd.DataFrame:
        """`design` with a noisy `value` and its `error` in each row, for the parameters `truth`."""
        rows = Design(design, self.box, self.experiments)
        errors, kernel = rows.errors(noise), self.kernels.kernel(self._members(truth))
        [exact] = rows.predict(self._solver(model, rows.times)(kernel))
        scatter = generator(seed, Purpose.OBSERVE).standard_normal(len(exact))
        return design.assign(value=exact + errors * scatter, error=errors)

    def step(self, *, until: float) -> float:
        """The longest step that either model takes, on the way to the time `until`."""
        extreme = self.kernels.extreme()
        times = np.unique(np.linspace(0, until, TRIAL_TIMES))
        try:
            if callable(extreme):
                limit = MARGIN * min(self._kinetic.largest_dt(extreme(time)) for time in times)
            else:
                limit = self._kinetic.largest_dt(extreme)
        except InputError as error:
            raise InputError(f"The prior allows a kernel that is not admissible. {error}") from None
        if self.dt and self.dt > limit:
            raise InputError(
                f"dt = {self.dt:g} is not stable for every kernel that the prior allows. It may be "
                f"at most {limit:.4g}, unless the lower bound on `rate` is raised."
            )
        return self.dt or limit

    def _solver(self, model: Model, times: Array) -> Callable[..., Array]:
        shared: dict[str, Any] = {"box": self.box, "directions": self.velocities.directions}
        shared["dt"] = self.step(until=times.max())
        if model == "keller-segel":
            return functools.partial(KellerSegel(**shared).solve, density=self.initial, times=times)
        if model != "kinetic":
            raise InputError(unknown_name("model", str(model), ["kinetic", "keller-segel"]))
        solve = Kinetic(epsilon=self.epsilon, **shared).solve
        return functools.partial(solve, density=self.initial, times=times, headings=self.headings)

    def _values(self, times: Array) -> int:
        """Roughly how many numbers one member's solve holds."""
        return self.initial.size * (len(times) + self.velocities.directions)

    def _members(self, truth: Mapping[str, ArrayLike]) -> dict[str, Array]:
        shapes = {name: each.shape for name, each in self.kernels.prior.layout.variables.items()}
        values = {name: finite_array(each, f"The true `{name}`") for name, each in truth.items()}
        if (given := {name: each.shape for name, each in values.items()}) != shapes:
            raise InputError(f"`truth` must have the names and shapes {shapes}, not {given}.")
        return {name: each[None] for name, each in values.items()}

    def _push_forward(self, kernel: Any, times: Array, members: int) -> dict[str, Array]:
        """The mean of D's eigenvalues, and Γ: on the grid and at each time, if they vary so."""
        if callable(kernel):
            each = [self._push_forward(kernel(time), times, members) for time in times]
            return {name: np.stack([at[name] for at in each], axis=1) for name in each[0]}
        found, dimension = kernel.coefficients(self.velocities), self.box.dimension
        diffusivity = np.trace(found.diffusion, axis1=-2, axis2=-1)[..., None] / dimension
        diffusivity, drift = np.broadcast_arrays(diffusivity, found.drift)
        if drift.size == members * dimension:
            diffusivity, drift = diffusivity.reshape(members, -1), drift.reshape(members, -1)
        return {"diffusivity": diffusivity[..., 0], "drift": drift}

    def _labels(
        self, derived: Mapping[str, Array], times: Array
    ) -> tuple[dict[str, list[str]], dict[str, Any]]:
        grid = list(self.box.axes)
        varies = ["time", *grid][1 + len(grid) - (derived["diffusivity"].ndim - 1) :]
        axes = {"diffusivity": varies, "drift": [*varies, "component"], "edge_share": [], "dip": []}
        axes["density"] = ["experiment", "time", *grid]
        dims = self.kernels.dims | {name: axes[name] for name in derived}
        labels = {"experiment": self.experiments, "time": times, "component": grid}
        used = {axis for each in dims.values() for axis in each}
        coords = labels | self.box.axes | self.kernels.coords
        return dims, {axis: each for axis, each in coords.items() if axis in used}


def _review(means: Any) -> str | None:
    found = complaint(float(means["dip"]), float(means["edge_share"]))
    return found and f"Under the posterior: {found}"
