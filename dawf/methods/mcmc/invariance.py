"""Does a kernel keep its target? Start many chains at exact draws, step, and see if they drift."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy.special import ndtr

from dawf.core.arrays import Array, finite_array
from dawf.core.errors import InputError
from dawf.core.model import batched
from dawf.core.randomness import Purpose, generator
from dawf.core.threads import one_thread
from dawf.methods.mcmc.chains import Chains
from dawf.methods.mcmc.frames import Frames
from dawf.methods.mcmc.kernels import Kernel, with_fresh_draws
from dawf.methods.mcmc.ledger import Ledger
from dawf.methods.mcmc.target import Target
from dawf.problem.derivatives import differentiable
from dawf.problem.inverse import InverseProblem
from dawf.problem.priors.gaussian import Gaussian
from dawf.problem.reference import Reference

FALSE_ALARM = 1e-4
LEAST_MOVED = 0.05
MAX_FEATURES = 200


@dataclass(frozen=True)
class Invariance:
    """The outcome of `invariance_test`. It is true if the kernel passed."""

    p_value: float
    """That of the largest drift, corrected for the number of comparisons."""
    worst: str
    moved: float
    """The share of chains that moved, in the case where it was least. Stillness proves nothing."""

    def __bool__(self) -> bool:
        return self.p_value > FALSE_ALARM and self.moved > LEAST_MOVED


def invariance_test(
    kernel: Kernel,
    *,
    problem: InverseProblem | None = None,
    white: ArrayLike | None = None,
    step: float = 0.5,
    steps: int = 20,
    chains: int = 10_000,
    seed: int = 0,
) -> Invariance:
    """Test `kernel` on built-in targets, or on `problem` from its exact posterior draws `white`.

    The built-in targets are a Gaussian with a non-zero prior mean, a model that is NaN on half
    the space, and two modes of unequal weight: each plain, and tempered about a poor reference.
    A right kernel fails once in 10,000 seeds.
    """
    rng = generator(seed, Purpose.START)
    if (problem is None) != (white is None):
        raise InputError("Give both `problem` and its exact posterior draws `white`, or neither.")
    if problem is not None and white is not None:
        draws = finite_array(white, "`white`").reshape(-1, problem.prior.size)
        cases = {"the problem": (_target(problem, np.ones(len(draws))), draws)}
    else:
        cases = _built_in_cases(chains, rng)

    drifts, moved = {}, []
    for case, (target, draws) in cases.items():
        with one_thread(), np.errstate(all="ignore"):
            before = target.adopt(target.ledger.solve(draws, target.beta))
            try:
                after = _walk(kernel, before, target, step, steps, rng)
            except InputError as error:
                return Invariance(0.0, f"{case}: {error}", 0.0)
        moved.append((after.white != before.white).any(axis=1).mean())
        start = _features(before)
        for name, feature in _features(after).items():
            # Each chain is its own control, and the chains are independent.
            change = feature - start[name]
            if change.any():
                drifts[f"{case}: {name}"] = abs(change.mean()) / change.std() * len(change) ** 0.5
    worst = max(drifts, key=drifts.__getitem__, default="nothing moved")
    p_value = 2 * ndtr(-drifts[worst]) * len(drifts) if drifts else 1
    return Invariance(float(min(1, p_value)), worst, float(min(moved)))


def kernel_fingerprint(kernel: Kernel) -> Array:
    """Where a kernel takes a few fixed chains, to tell whether it has been changed."""
    rng = generator(0, Purpose.PROBE)
    target = _target(_toy_problem(_gaussian), np.ones(16))
    return _walk(kernel, target.evaluate(rng.standard_normal((16, 2))), target, 0.5, 5, rng).white


def _walk(
    kernel: Kernel, chains: Chains, target: Target, step: float, steps: int, rng: Generator
) -> Chains:
    move, target.ledger.rng = with_fresh_draws(kernel), rng
    for _ in range(steps):
        chains, _ = move(chains, target, np.full((len(target.beta), 1), step), rng)
        target.ledger.failures.clear()
    return chains


def _features(chains: Chains) -> dict[str, Array]:
    features = {"the misfit": chains.misfit, "the norm": np.vecdot(chains.white, chains.white)}
    for i, column in enumerate(chains.white.T[:MAX_FEATURES]):
        features[f"coordinate {i}"] = column
        features[f"the square of coordinate {i}"] = column**2
        features[f"the product of coordinates {i} and {i - 1}"] = column * chains.white[:, i - 1]
    return features


def _built_in_cases(chains: int, rng: Generator) -> dict[str, tuple[Target, Array]]:
    poor = Reference(mean=[0.3, -0.2], cov=[[0.8, 0.2], [0.2, 0.6]])
    cases = {}
    for log_likelihood in (_gaussian, _half_space, _two_modes):
        problem, name = _toy_problem(log_likelihood), log_likelihood.__name__.strip("_")
        for beta, frames in ((1.0, None), (0.4, Frames.tempered(poor, np.ones(1)))):
            target = _target(problem, np.full(chains, beta), frames)
            cases[f"{name} at β = {beta}"] = target, _exact_draws(problem, beta, chains, rng)
    return cases


def _exact_draws(problem: InverseProblem, beta: float, count: int, rng: Generator) -> Array:
    """By rejection from the prior. The toy likelihoods are at most 1."""
    draws = np.empty((0, 2))
    while len(draws) < count:
        white = rng.standard_normal((count, 2))
        misfit = -problem.model.function(problem.prior(white))
        draws = np.concatenate([draws, white[rng.standard_exponential(count) > beta * misfit]])
    return draws[:count]


def _target(problem: InverseProblem, beta: Array, frames: Frames | None = None) -> Target:
    return Target(Ledger(problem, None, None, problem.derivatives is not None), beta, frames)


def _toy_problem(log_likelihood: Callable[[Array], Array]) -> InverseProblem:
    """Its gradient and its surrogate are rough, since an exact kernel needs neither to be right."""

    def rough(function: Callable[[Array], Array]) -> Any:
        def adjoint(u: Array, weight: Array) -> Array:
            changes = [function(u + 1e-3 * axis) - function(u) for axis in np.eye(2)]
            return weight[:, None] * np.nan_to_num(np.transpose(changes)) / 1.1e-3

        return differentiable(batched(function, size=10**6), adjoint=adjoint)

    return InverseProblem(
        prior=Gaussian(mean=[3.0, -1.0], cov=[[1.0, 0.5], [0.5, 2.0]]),
        log_likelihood=rough(log_likelihood),
        surrogate=rough(lambda u: 0.8 * log_likelihood(u + 0.1)),
    )


def _gaussian(u: Array) -> Array:
    return -2 * (u[:, 0] + 0.5 * u[:, 1] - 3.5) ** 2


def _half_space(u: Array) -> Array:
    return np.where(u[:, 0] > 3, _gaussian(u), np.nan)


def _two_modes(u: Array) -> Array:
    return np.logaddexp(
        np.log(0.3) - 8 * (u[:, 0] - 1.5) ** 2, np.log(0.7) - 8 * (u[:, 0] - 4.5) ** 2
    )
