"""The inverse problem: a prior, a model and data."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from dawf.core.arrays import Array, real_array
from dawf.core.errors import InputError
from dawf.core.model import Failure, Model, Solver
from dawf.core.randomness import child
from dawf.core.settings import keywords
from dawf.core.variables import Labels, Variable, constant_table
from dawf.problem.data.clock import Clock
from dawf.problem.data.measurements import Measurements
from dawf.problem.derivatives import GRADIENT, Derivatives
from dawf.problem.noise import GaussianMisfit
from dawf.problem.prediction import measured_noise, predicting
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
    errors: dict[int, Failure]
    gradient: Array
    """Of the misfit, by the white coordinates. It is empty unless it was asked for."""


class InverseProblem:
    """What is known of a parameter, given data = forward(parameter) + noise.

    NaN in `data` is a missing value. For any other likelihood, give `log_likelihood` in place of
    `forward`, `data` and `noise`. Either function may return a pair: its result, and a mapping of
    named derived outputs.

    With `data` from `read_data`, `forward` may declare `rows`, to get their times and places, and
    may return its values by variable. Their errors are the `noise` unless one is given.

    `dims` names the axes of parameters, derived outputs and "data", `coords` labels them, and
    `units` gives each one's unit. `constants` are stored with the result.
    `reference` speeds up the samplers, and so does a `surrogate`: a cheap stand-in for the
    function, whose errors they correct.
    `sensors` gives the data's positions and `type`, for localisation. `review` gets the posterior
    means, and may return a warning.
    """

    @keywords
    def __init__(
        self,
        *,
        prior: Any,
        forward: Callable[..., Any] | None = None,
        data: ArrayLike | Measurements | None = None,
        noise: Gaussian | None = None,
        log_likelihood: Callable[..., Any] | None = None,
        reference: Reference | None = None,
        surrogate: Callable[..., Any] | None = None,
        sensors: Mapping[str, Any] | None = None,
        review: Callable[[Any], str | None] | None = None,
        dims: Mapping[str, Sequence[str]] | None = None,
        coords: Mapping[str, Any] | None = None,
        units: Mapping[str, str] | None = None,
        constants: Mapping[str, Any] | None = None,
    ) -> None:
        self.prior, self.review = as_prior(prior, "u"), review
        self.labels, self.sensors = Labels(dims, coords, units), dict(sensors or {})
        self.parameters = self.labels.apply(self.prior.layout.variables)
        self.constants = {"constant_data": constant_table(constants)} if constants else {}
        self.reference = _check_reference(reference, self.prior.size)

        self.data: Array | None = None
        self.clock = data.clock if isinstance(data, Measurements) else Clock()
        noise = measured_noise(noise, data, self.parameters.variables)
        self.noise, self.misfit = noise, None
        if log_likelihood is not None and forward is None and data is None and noise is None:
            self.model = Model(log_likelihood, "log_likelihood", self.prior.unpack, Variable(()))
        elif log_likelihood is None and forward is not None and data is not None and noise:
            measured, given = (data, data.array) if isinstance(data, Measurements) else (None, data)
            self.data = check_data(given)
            observed = self.labels.apply({"data": Variable.like(given, self.data.shape)})
            variable = observed.variables["data"]
            forward, surrogate = (
                predicting(each, variable, measured, self.data) for each in (forward, surrogate)
            )
            self.model = Model(forward, "forward", self.prior.unpack, variable)
            self.misfit = GaussianMisfit(noise, self.data, variable, self.prior)
            self.constants["observed_data"] = observed.dataset(self.data.ravel())
            self.constants["observed_data"]["data"].attrs = dict(variable.attrs)
        else:
            raise InputError(
                "Give an InverseProblem either `forward`, `data` and `noise`, or `log_likelihood` "
                "alone."
            )

        self.derivatives, self.surrogate = self._derivatives(), None
        if surrogate is not None:
            self.surrogate = cheap = copy.copy(self)
            cheap.surrogate = None
            cheap.model = Model(surrogate, "surrogate", self.prior.unpack, self.model.result)
            cheap.derivatives = cheap._derivatives()
            if cheap.model.stochastic or self.model.stochastic:
                raise InputError(
                    "A `surrogate`, and the model that it stands in for, must be deterministic."
                )

    @staticmethod
    def require(problem: Any, method: str) -> "InverseProblem":
        if not isinstance(problem, InverseProblem):
            raise InputError(f"{method} needs an InverseProblem, not {type(problem).__name__}.")
        return problem

    def require_derivatives(self, user: str) -> Derivatives:
        if self.derivatives is None:
            raise InputError(
                f"{user} needs the derivatives of a deterministic `{self.model.role}`. Attach them "
                "with dawf.differentiable, or use a method that needs none: PCN, SMC or ESMDA."
            )
        return self.derivatives

    def _derivatives(self) -> Derivatives | None:
        usable = hasattr(self.model.function, "linearize") and not self.model.stochastic
        return Derivatives(self.model, self.prior, self.misfit) if usable else None

    def misfit_of(self, output: Array, parameters: Array) -> Array:
        return self.misfit(output, parameters) if self.misfit else -output

    def evaluate(
        self,
        white: Array,
        rng: Generator | None = None,
        solve: Solver | None = None,
        gradient: bool = False,
    ) -> Evaluation:
        """Solve at `white`, of shape (member, size). A stochastic model needs `rng`.

        `solve` stands in for the model's own, to send the work elsewhere.
        """
        parameters, slope = self.prior.transform(white), white[:, :0]
        if gradient and self.derivatives:
            output, derived, errors = (solve or self.derivatives.model.solve)(parameters, None)
            flat = derived.pop(GRADIENT) if GRADIENT in derived else np.nan * parameters
            misfit, slope = output, self.prior.pull(white, flat)
        else:
            generators = (lambda _: child(rng)) if rng else None
            output, derived, errors = (solve or self.model.solve)(parameters, generators)
            misfit = self.misfit_of(output, parameters)
        if not math.isfinite(sum(misfit.tolist())):
            # A log-likelihood of minus infinity is an answer: the data rule this parameter out.
            failed = ~np.isfinite(misfit) if self.misfit else ~(misfit > -np.inf)
            misfit[failed] = np.nan
            for member in np.flatnonzero(failed).tolist():
                if np.isfinite(parameters[member]).all():
                    errors.setdefault(member, Failure(f"`{self.model.role}` gave NaN or infinity"))
                else:
                    errors[member] = Failure("the prior overflows: the data lie far outside it")
        return Evaluation(misfit, parameters, output, derived, errors, slope)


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
