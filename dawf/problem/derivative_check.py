"""Checking a model's derivatives against the model."""

from dataclasses import dataclass

import numpy as np

from dawf.core.errors import ModelError
from dawf.core.randomness import Purpose, generator
from dawf.core.threads import one_thread
from dawf.problem.inverse import InverseProblem
from dawf.problem.probe import Probe

STEPS = 10.0 ** -np.arange(1, 6.1, 0.5)
MAX_GRADIENT_ERROR = 1e-4
MAX_DOT_ERROR = 1e-8


@dataclass(frozen=True)
class DerivativeCheck:
    """True if the derivatives are right."""

    gradient_error: float
    """Relative, against the best of several central differences of the misfit."""
    order: float
    """Of the Taylor remainder: 2 if the gradient is right, and 1 if it is not."""
    dot_error: float | None
    """Between v·(J du) and (Jᵀv)·du, relative to their sizes. None without a tangent."""

    def __bool__(self) -> bool:
        return self.gradient_error < MAX_GRADIENT_ERROR and (self.dot_error or 0) < MAX_DOT_ERROR


@one_thread()
@np.errstate(all="ignore")
def check_derivatives(problem: InverseProblem, *, seed: int = 0) -> DerivativeCheck:
    """At a draw from the prior and along a random direction, through the prior and the noise."""
    derivatives, rng = (
        problem.require_derivatives("Checking derivatives"),
        generator(seed, Purpose.DRAW),
    )
    white = Probe(problem, seed).first_point
    direction = rng.standard_normal(white.shape)
    here = problem.evaluate(white, gradient=True)
    for failure in here.errors.values():
        raise ModelError(f"The derivatives failed where the model works:\n\n{failure.report}")
    # Partly downhill, since along a random direction in many dimensions the slope is small.
    direction /= np.linalg.norm(direction)
    direction += here.gradient / (np.linalg.norm(here.gradient) or 1) * 0.3
    slope, size = float(np.vdot(here.gradient, direction)), np.linalg.norm(here.gradient)
    ahead, behind = (
        problem.evaluate(white + sign * STEPS[:, None] * direction).misfit for sign in (1, -1)
    )
    differences = (ahead - behind) / (2 * STEPS)
    error = np.nanmin(np.abs(differences - slope) / (0.3 * size + np.abs(differences) + 1e-300))
    remainder = np.abs(ahead - here.misfit - STEPS * slope)
    order = float(np.nanmedian(np.diff(np.log(remainder[:5])) / np.diff(np.log(STEPS[:5]))))

    solves, maps = derivatives.linearized(here.parameters)
    if maps.tangent is None:
        return DerivativeCheck(float(error), order, None)
    moved = np.nan_to_num(maps.tangent(problem.prior.push(white, direction)))
    cotangent = np.where(np.isnan(solves.output), 0, rng.standard_normal(moved.shape))
    back = problem.prior.pull(white, maps.adjoint(cotangent))
    gap = abs(np.vdot(moved, cotangent) - np.vdot(back, direction))
    scale = np.linalg.norm(moved) + np.linalg.norm(back) / np.sqrt(back.size) + 1e-300
    return DerivativeCheck(float(error), order, float(gap / scale))
