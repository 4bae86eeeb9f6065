"""A model's derivatives, and through them the gradient of the misfit."""

import copy
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from dawf.core.arrays import Array, real_array
from dawf.core.errors import InputError, SolveFailed, unknown_name
from dawf.core.model import Model, Solves
from dawf.core.variables import Variable, dotted
from dawf.problem.noise import GaussianMisfit
from dawf.problem.priors.base import Prior

GRADIENT = "__gradient"  # no output of a user's can have this name


class Linearization(NamedTuple):
    """A model at one input: its result, and its linear maps."""

    result: Any
    adjoint: Callable[[Any], Any]
    tangent: Callable[[Any], Any] | None = None


def differentiable(
    function: Callable[..., Any],
    *,
    adjoint: Callable[[Any, Any], Any] | None = None,
    tangent: Callable[[Any, Any], Any] | None = None,
    linearize: Callable[[Any], tuple[Any, ...]] | None = None,
) -> Any:
    """Attach derivatives to a model. They are batched if it is.

    Give `adjoint(u, v)` = Jᵀv, and perhaps `tangent(u, du)` = J du. Or, so that work is shared,
    give `linearize(u)`, which returns the result, the function v -> Jᵀv, and perhaps du -> J du.
    """
    if (adjoint is None) == (linearize is None) or (tangent and linearize):
        raise InputError("Give `adjoint` (and perhaps `tangent`), or else `linearize` alone.")

    @functools.wraps(function)
    def marked(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    def from_parts(u: Any) -> Linearization:
        assert adjoint
        forward = tangent and functools.partial(tangent, u)
        return Linearization(function(copy.deepcopy(u)), functools.partial(adjoint, u), forward)

    vars(marked).update(
        linearize=linearize or from_parts, batch_size=getattr(function, "batch_size", None)
    )
    return marked


class Derivatives:
    def __init__(self, model: Model, prior: Prior, misfit: GaussianMisfit | None) -> None:
        self.source, self.prior, self.misfit = model, prior, misfit
        self.model = Model(self._misfit_and_gradient, model.role, np.asarray, Variable(()))
        """From flat parameters to the misfit, with its gradient among the derived outputs."""
        self.model.batch_size = model.batch_size or 1

    def linearized(self, parameters: Array) -> tuple[Solves, Linearization]:
        """At one batch of flat parameters. The maps take and return flat batches."""
        source, rows = self.source, slice(0, len(parameters)) if self.source.batch_size else 0
        given = source.function.linearize(self.prior.unpack(parameters[rows].copy()))  # type: ignore[attr-defined]
        if hasattr(given, "values") and hasattr(given, "adjoint"):  # as dawf's own models give it
            given = given.values, given.adjoint, given.tangent
        if not isinstance(given, tuple) or len(given) not in (2, 3):
            raise InputError(
                "`linearize` must return the result, the adjoint, and perhaps the tangent."
            )
        result, adjoint, tangent = Linearization(*given)
        solves = source.collected(result, len(parameters))

        def pull(cotangent: Array) -> Array:
            return self._flat(
                adjoint(cotangent.reshape(solves.output.shape)[rows]), len(parameters)
            )

        def push(direction: Array) -> Array:
            assert tangent
            moved = tangent(self.prior.unpack(direction[rows].copy()))
            return source.collected(moved, len(parameters)).output

        return solves, Linearization(None, pull, push if tangent else None)

    def _misfit_and_gradient(self, parameters: Array) -> tuple[Array, dict[str, Array]]:
        (output, derived, _), maps = self.linearized(parameters)
        if self.misfit is None:
            return -output, derived | {GRADIENT: maps.adjoint(-np.ones(len(output)))}
        misfit = self.misfit(output, parameters)
        if not np.isfinite(misfit).all():
            raise SolveFailed(f"`{self.source.role}` gave NaN or infinity")
        cotangent, direct = self.misfit.gradient(output, parameters)
        return misfit, derived | {GRADIENT: maps.adjoint(cotangent) + direct}

    def _flat(self, gradient: Any, count: int) -> Array:
        """Parameters that an adjoint leaves out, such as a noise level, get zero."""
        if type(gradient) is tuple and len(gradient) == 1:  # as JAX returns it
            [gradient] = gradient
        layout = self.prior.layout
        named = dotted(gradient) if isinstance(gradient, Mapping) else None
        if named is None and len(layout.spans) > 1:
            raise InputError(f"The adjoint must return a mapping of {list(layout.spans)}.")
        flat = np.zeros((count, layout.size))
        for name, values in (named or dict.fromkeys(layout.spans, gradient)).items():
            if name not in layout.spans:
                raise InputError(
                    unknown_name("parameter in the adjoint's result:", name, layout.spans)
                )
            values = (
                values if type(values) is np.ndarray else real_array(values, "The adjoint's result")
            )
            if values.size != count * layout.variables[name].size:
                wanted = layout.variables[name].shape
                raise InputError(
                    f"The adjoint gave shape {values.shape} for {name!r}, not {wanted}."
                )
            flat[:, layout.spans[name]] = values.reshape(count, -1)
        return flat
