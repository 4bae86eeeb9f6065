"""Inverse problems for a flow: its initial velocity, its forcing, or both."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.random import Generator
from numpy.typing import ArrayLike

from dawf.core.arrays import Array, finite_array, positive_number
from dawf.core.errors import InputError
from dawf.core.model import batched
from dawf.models.checks import count
from dawf.models.flow import Flow
from dawf.models.scattered import ScatteredVelocity
from dawf.models.scattered_likelihood import ScatteredLikelihood
from dawf.models.stepper import schedule
from dawf.problem.derivatives import differentiable
from dawf.problem.inverse import InverseProblem
from dawf.problem.priors.base import ArrayPrior, Prior
from dawf.problem.priors.gaussian import Gaussian
from dawf.problem.priors.independent import Independent
from dawf.problem.priors.paths import Path, QWiener

FEW_OBSERVATIONS = 500  # beyond this, scattered data are reduced to their likelihood


def velocity_prior(
    basis: Any,
    *,
    smoothness: float = 4,
    speed: float | None = None,
    observations: int = 1,
    modes: int | None = None,
) -> Gaussian:
    """Coefficients of standard deviation |k|^−smoothness, or that scaled to the RMS `speed`.

    For N `observations` it shrinks by N^(−1/(2·smoothness + 2)). With `modes` it is band-limited
    to that many of the lowest eigenfunctions, and any others of the same eigenvalue.
    """
    sd = basis.orders ** -positive_number(smoothness, "smoothness")
    if modes is not None:
        sd *= basis.orders <= np.sort(basis.orders)[count(modes, "modes", limit=basis.size) - 1]
    if speed is not None:
        sd *= positive_number(speed, "speed") / np.linalg.norm(sd)
    shrinkage = positive_number(observations, "observations") ** (-1 / (2 * smoothness + 2))
    return Gaussian(sd=shrinkage * sd, name="initial")


class ObservedFlow:
    """From what is unknown of a flow to `observe` of it at `times`, with exact derivatives.

    `initial` is known coefficients or a prior. `forcing` is a prior on a path at dt, 2·dt, ...: W
    if it is a QWiener, and else a force that is constant over each step. They may be given in a
    finer `basis` than the flow's, which then truncates them. `outputs(unknown, path)` gives the
    derived outputs.
    """

    batch_size = 8

    def __init__(
        self,
        *,
        flow: Flow,
        times: ArrayLike,
        observe: Any,
        initial: ArrayLike | ArrayPrior,
        forcing: Path | None = None,
        basis: Any = None,
        outputs: Callable[[Any, Array], Mapping[str, Array]] | None = None,
    ) -> None:
        self.flow, self.times, self.observe = flow, finite_array(times, "times"), observe
        self.forcing, self.basis, self.outputs = forcing, basis or flow.basis, outputs
        self._kept: Any = slice(None)
        if basis is not None:
            self._kept = np.flatnonzero(abs(basis.wavenumbers).max(axis=1) <= flow.basis.kmax)
        self.unknowns = {forcing.name: forcing} if forcing else dict[str, ArrayPrior]()
        if isinstance(initial, ArrayPrior):
            self.unknowns = {"initial": initial} | self.unknowns
        else:
            self._initial = finite_array(initial, "initial")
        if not self.unknowns:
            raise InputError("Nothing is unknown: give `initial` or `forcing` a prior.")
        if forcing and not np.allclose(np.diff(forcing.times, prepend=0), flow.dt):
            raise InputError(
                "The times of `forcing` must be the flow's steps: dt, 2·dt, and so on."
            )
        [first, *others] = self.unknowns.values()
        self.prior: Prior = Independent(self.unknowns) if others else first

    def __call__(self, unknown: Any) -> Any:
        path = self.path(unknown, self.times)
        return self._with_outputs(self.observe(path), unknown, path)

    def path(self, unknown: Any, times: ArrayLike) -> Array:
        """The flow's coefficients, (member, time, mode)."""
        initial, wiener = self._inputs(self._named(unknown))
        return self.flow.evolve(self._start(initial), times, wiener=wiener)

    def linearize(self, unknown: Any) -> tuple[Any, ...]:
        base, observe = self._linearized(unknown), self.observe

        def tangent(change: Any) -> Array:
            return observe(base.tangent(*self._inputs(self._named(change))))

        result = self._with_outputs(observe(base.path), unknown, base.path)
        return result, lambda cotangent: self._pull(base, observe.adjoint(cotangent)), tangent

    def predict(self, unknown: Any, times: Array, rng: Generator) -> xr.DataArray:
        """For dawf.forecast. Past its last time, the forcing goes on as its prior says."""
        named = dict(self._named(unknown))
        if forcing := self.forcing:
            steps = list(named[forcing.name].swapaxes(0, 1))
            while len(steps) < schedule(times, self.flow.dt).steps:
                kick = forcing.kick[-1] * rng.standard_normal(steps[-1].shape)
                steps.append(forcing.memory[-1] * steps[-1] + kick)
            named[forcing.name] = np.stack(steps, axis=1)
        labels = {name: ("mode", each) for name, each in self.flow.basis.coords.items()}
        return xr.DataArray(self.path(named, times), labels, ("member", "time", "mode"))

    def problem(self, *, data: ArrayLike, sd: ArrayLike, **more: Any) -> InverseProblem:
        """`more` are further keywords of an InverseProblem."""
        labels = {name: ("mode", each) for name, each in self.basis.coords.items()}
        parts: dict[str, Any] = more | {
            "dims": {"initial": ["mode"]} if "initial" in self.unknowns else {},
            "coords": labels | more.get("coords", {}),
        }
        parts["dims"] |= more.get("dims", {})
        if (
            isinstance(self.observe, ScatteredVelocity)
            and len(self.observe.points) > FEW_OBSERVATIONS
        ):
            likelihood = ScatteredLikelihood(observe=self.observe, data=data, sd=sd)
            parts["dims"].pop("data", None)
            return InverseProblem(
                prior=self.prior, log_likelihood=self._reduced(likelihood), **parts
            )
        return InverseProblem(
            prior=self.prior, forward=self, data=data, noise=Gaussian(sd=sd), **parts
        )

    def _reduced(self, likelihood: ScatteredLikelihood) -> Any:
        def value(unknown: Any) -> Any:
            path = self.path(unknown, self.times)
            return self._with_outputs(likelihood(path), unknown, path)

        def linearize(unknown: Any) -> tuple[Any, ...]:
            base = self._linearized(unknown)
            values, slope = likelihood.with_gradient(base.path)
            result = self._with_outputs(values, unknown, base.path)
            return result, lambda weight: self._pull(base, weight[:, None, None] * slope)

        function = differentiable(batched(value, size=self.batch_size), linearize=linearize)
        function.predict = self.predict
        return function

    def _named(self, unknown: Any) -> Mapping[str, Array]:
        return unknown if isinstance(unknown, Mapping) else dict.fromkeys(self.unknowns, unknown)

    def _inputs(self, named: Mapping[str, Array]) -> tuple[Array | None, Array | None]:
        """The unknown part of the initial state, and W. Both are linear in the unknown."""
        initial = named["initial"][..., self._kept] if "initial" in named else None
        if self.forcing is None:
            return initial, None
        path = named[self.forcing.name][..., self._kept]
        return initial, path if isinstance(self.forcing, QWiener) else self.flow.dt * path.cumsum(1)

    def _start(self, initial: Array | None) -> Array:
        return self._initial[self._kept] if initial is None else initial

    def _linearized(self, unknown: Any) -> Any:
        initial, wiener = self._inputs(self._named(unknown))
        return self.flow.linearize(self._start(initial), self.times, wiener=wiener)

    def _pull(self, base: Any, cotangent: Array) -> dict[str, Array]:
        for_initial, for_path = base.adjoint(cotangent)
        gradients = {"initial": for_initial} if "initial" in self.unknowns else {}
        if self.forcing:
            if not isinstance(self.forcing, QWiener):
                for_path = self.flow.dt * for_path[:, ::-1].cumsum(1)[:, ::-1]
            gradients[self.forcing.name] = for_path
        if isinstance(self._kept, slice):
            return gradients
        whole = {n: np.zeros((*each.shape[:-1], self.basis.size)) for n, each in gradients.items()}
        for name, each in gradients.items():
            whole[name][..., self._kept] = each
        return whole

    def _with_outputs(self, result: Array, unknown: Any, path: Array) -> Any:
        return (result, self.outputs(unknown, path)) if self.outputs else result
