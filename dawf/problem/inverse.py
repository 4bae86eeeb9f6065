"""The inverse problem: a prior, a model and data."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.random import Generator
from numpy.typing import ArrayLike

from dawf.core.arrays import Array, real_array
from dawf.core.errors import InputError, SolveFailed
from dawf.core.model import Model
from dawf.core.settings import keywords
from dawf.core.variables import Layout, Variable
from dawf.problem.noise import GaussianMisfit
from dawf.problem.priors.gaussian import Gaussian
from dawf.problem.priors.marginal import as_prior
from dawf.problem.reference import Reference


class Evaluation(NamedTuple):
    """The problem at some white coordinates. Each array has a leading member axis."""

    misfit: Array
    """The negative log-likelihood, or NaN where the solve failed."""
    parameters: Array
    output: Array
    derived: dict[str, Array]
    errors: dict[int, BaseException]


class InverseProblem:
    """What is known of a parameter, given data = forward(parameter) + noise.

    NaN in `data` is a missing value. For any other likelihood, give `log_likelihood` in place of
    `forward`, `data` and `noise`. Either function may return a pair: its result, and a mapping of
    named derived outputs.

    `dims` names the axes of parameters, derived outputs and the data ("y"), and `coords` labels
    them. `constants` are stored with the result. `reference` speeds up the samplers.
    """

    @keywords
    def __init__(
        self,
        *,
        prior: Any,
        forward: Callable[..., Any] | None = None,
        data: ArrayLike | None = None,
        noise: Gaussian | None = None,
        log_likelihood: Callable[..., Any] | None = None,
        reference: Reference | None = None,
        dims: Mapping[str, Sequence[str]] | None = None,
        coords: Mapping[str, Any] | None = None,
        constants: Mapping[str, Any] | None = None,
    ) -> None:
        self.prior = as_prior(prior, "u")
        if getattr(prior, "sd_name", None):
            raise InputError("Only the noise may name a parameter as its `sd`, not a prior.")
        self.dims, self.coords = dict(dims or {}), xr.Dataset(coords=coords).coords
        self.parameters = self.labelled(self.prior.layout.variables)
        self.constants = {"constant_data": xr.Dataset(constants)} if constants else {}
        self.reference = _check_reference(reference, self.prior.size)

        self.data: Array | None = None
        self.noise, self._misfit = noise, None
        if log_likelihood is not None and forward is None and data is None and noise is None:
            self.model = Model(log_likelihood, "log_likelihood", self.prior.unpack, ())
        elif log_likelihood is None and forward is not None and data is not None and noise:
            self.data = check_data(data)
            self.model = Model(forward, "forward", self.prior.unpack, self.data.shape)
            self._misfit = GaussianMisfit(noise, self.data, self.prior)
            observed = self.labelled({"y": Variable.like(data, self.data.shape)})
            self.constants["observed_data"] = observed.dataset(self.data.ravel())
        else:
            raise InputError(
                "Give an InverseProblem either `forward`, `data` and `noise`, or `log_likelihood` "
                "alone."
            )

    def evaluate(self, white: Array, rng: Generator | None = None) -> Evaluation:
        """Solve at `white`, of shape (member, size). A stochastic model needs `rng`."""
        parameters = self.prior.transform(white)
        output, derived, errors = self.model.solve(parameters, rng)
        misfit = self._misfit(output, parameters) if self._misfit else -output
        if not math.isfinite(sum(misfit.tolist())):
            # A log-likelihood of minus infinity is an answer: the data rule this parameter out.
            failed = ~np.isfinite(misfit) if self._misfit else ~(misfit > -np.inf)
            misfit[failed] = np.nan
            for member in np.flatnonzero(failed).tolist():
                errors.setdefault(member, SolveFailed(f"`{self.model.role}` gave NaN or infinity"))
        return Evaluation(misfit, parameters, output, derived, errors)

    def labelled(self, variables: Mapping[str, Variable]) -> Layout:
        """The variables, with the labels that `dims` and `coords` give them."""
        labelled = {}
        for name, variable in variables.items():
            given = self.dims.get(name, variable.axes(name))
            dims = (given,) if isinstance(given, str) else tuple(given)
            own = variable.coords if dims == variable.dims else {}
            coords = {
                str(label): coord.variable
                for label, coord in self.coords.items()
                if set(coord.dims) <= set(dims)
            }
            labelled[name] = Variable(variable.shape, dims, {**own, **coords}, variable.ticks)
        layout = Layout(labelled)
        layout.empty(("draw",))  # refuses labels that do not fit
        return layout


def check_data(given: ArrayLike) -> Array:
    data = real_array(given, "The data")
    if np.isinf(data).any():
        place = np.argwhere(np.isinf(data))[0].tolist()
        raise InputError(f"The data are infinite at index {place}. Mark a missing value with NaN.")
    if np.isnan(data).all():
        raise InputError("There are no data: every value is missing.")
    return data


def _check_reference(reference: Reference | None, size: int) -> Reference | None:
    if reference is not None and not isinstance(reference, Reference):
        raise InputError(f"`reference` must be a dawf.Reference, not {type(reference).__name__}.")
    if reference and reference.mean.size != size:
        raise InputError(
            f"The reference has {reference.mean.size} coordinates, but the prior has {size}."
        )
    return reference
