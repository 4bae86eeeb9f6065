"""The samplers that a user names."""

import functools
from collections.abc import Callable
from typing import Annotated, Any, Literal

import pydantic

from dawf.core.errors import InputError
from dawf.core.protocols import Plan
from dawf.core.settings import Count, Fraction, Natural, Positive, settings
from dawf.methods.mcmc.delayed import delayed
from dawf.methods.mcmc.gradient_kernels import mala_step
from dawf.methods.mcmc.kernels import Kernel, leaping_step, pcn_step, student_step, with_fresh_draws
from dawf.methods.mcmc.references import FITTED
from dawf.methods.mcmc.sampling import Sampling
from dawf.methods.mcmc.smc import Sequential
from dawf.problem.inverse import InverseProblem

MAX_CHAINS = 10_000
MAX_TEMPERATURES = 1_000
MAX_MOVES = 10_000
MAX_STEPS = 10**9

# The most unknowns for which to learn a reference. The warm-up grows like their square.
SMALL, SMALL_FOR_LEAPS = 32, 100

Several = Annotated[Count, pydantic.Field(le=MAX_MOVES)]
Many = Annotated[Count, pydantic.Field(le=MAX_STEPS)]


@settings
class Moves:
    """What all the samplers have in common: independent `chains`, moved about a `reference`.

    "auto" takes the one that the problem supplies; else it learns one if the problem is small;
    else it takes Laplace's if there are derivatives, an ensemble Kalman fit, or the prior. The
    `step` adapts toward the rate `acceptance`, unless it is given. Tempering leads from
    `ladder_from` to the posterior. If the problem has a surrogate, each move takes
    `surrogate_steps` on it.
    """

    chains: Annotated[Count, pydantic.Field(le=MAX_CHAINS)] = 4
    reference: Literal["auto", "prior", "supplied", "learnt", "ensemble", "laplace"] = "auto"
    ladder_from: Literal["prior", "reference"] = "prior"
    step: Annotated[float, pydantic.Field(gt=0, le=1)] | None = None
    acceptance: Fraction | None = None
    surrogate_steps: Annotated[Natural, pydantic.Field(le=MAX_MOVES)] = 10

    @property
    def leaps(self) -> int:
        """The most gradients that a move takes."""
        return 0

    @property
    def gradients(self) -> bool:
        return self.leaps > 0

    @property
    def small(self) -> int:
        return SMALL_FOR_LEAPS if self.leaps > 1 else SMALL

    @property
    def target_rate(self) -> float:
        return self.acceptance or {0: 0.25, 1: 0.57}.get(self.leaps, 0.75)

    def warmup_steps(self, reference: str, size: int) -> int:
        return 0

    def bare_kernel(self, reference: str) -> Kernel:
        if self.gradients:
            return functools.partial(mala_step, leapfrog=self.leaps)
        return {"learnt": student_step, "ensemble": leaping_step}.get(reference, pcn_step)

    def build_kernel(self, reference: str, problem: InverseProblem) -> Kernel:
        kernel = self.bare_kernel(reference)
        if problem.surrogate and self.surrogate_steps:
            if self.gradients:
                problem.surrogate.require_derivatives("MALA on a surrogate")
            if kernel is leaping_step:  # far out, a surrogate errs too much to screen a leap
                kernel = functools.partial(kernel, usual=delayed(pcn_step, self.surrogate_steps))
            else:
                kernel = delayed(kernel, self.surrogate_steps)
        return kernel if kernel in (pcn_step, student_step) else with_fresh_draws(kernel)


@settings
class Sampler(Moves):
    """`draws` are stored from each chain, one every `thin` steps, after `warmup` steps.

    With more than one of `temperatures`, each chain is a ladder, and the run gives the evidence.
    With `target_ess` or `target_r_hat`, it stops once they are met, and `draws` is the cap.
    """

    draws: Many = 1000
    warmup: Annotated[Natural, pydantic.Field(le=MAX_STEPS)] | None = None
    thin: Many = 10
    temperatures: Annotated[Count, pydantic.Field(le=MAX_TEMPERATURES)] = 1
    target_ess: Positive | None = None
    target_r_hat: Annotated[float, pydantic.Field(gt=1)] | None = None

    def warmup_steps(self, reference: str, size: int) -> int:
        if self.warmup is not None:
            return self.warmup
        if reference == "learnt":
            return max(1000, 1000 * (size + 2) // max(1, 2 * self.leaps))
        if reference == "laplace" and self.temperatures == 1:
            return 200
        return 1000 if reference in FITTED else 2000

    def plan(self, problem: Any, seed: int) -> Plan:
        return Sampling(self, problem, seed)


@settings
class PCN(Sampler):
    """Preconditioned Crank-Nicolson, whose acceptance rate does not fall as a mesh is refined."""


@settings
class MALA(Sampler):
    """Function-space MALA, which needs derivatives. With `leapfrog` above 1 it is Hamiltonian.

    With `adjusted=False` it is ULA, which never rejects, and is biased.
    """

    thin: Many = 2
    leapfrog: Several = 1
    adjusted: bool = True

    def __post_init__(self) -> None:
        if not self.adjusted and self.temperatures > 1:
            raise InputError("Tempering needs an exact kernel, and ULA is not one.")

    @property
    def leaps(self) -> int:
        return self.leapfrog

    @property
    def target_rate(self) -> float:
        return super().target_rate if self.adjusted else self.acceptance or 0.95

    def build_kernel(self, reference: str, problem: InverseProblem) -> Kernel:
        if self.adjusted:
            return super().build_kernel(reference, problem)
        return functools.partial(mala_step, leapfrog=self.leapfrog, adjusted=False)


@settings
class MCMC(Sampler):
    """A user's own `kernel(chains, target, step, rng) -> (chains, accepted)`.

    It is used on a surrogate only if `surrogate_steps` is given, since it must then be reversible.
    """

    kernel: Callable[..., Any]
    surrogate_steps: Annotated[Natural, pydantic.Field(le=MAX_MOVES)] = 0

    def bare_kernel(self, reference: str) -> Kernel:
        return self.kernel


@settings
class SMC(Moves):
    """Adaptive sequential Monte Carlo, with the evidence.

    The `particles` are shared among `chains` independent islands. At each stage they move by
    `kernel` until they have forgotten their places, or for `max_moves`.
    """

    particles: Annotated[Count, pydantic.Field(le=10**7)] = 2000
    kernel: Literal["pcn", "mala"] | Callable[..., Any] = "pcn"
    leapfrog: Several = 1
    max_moves: Several = 100

    def __post_init__(self) -> None:
        if self.particles < 16 * self.chains:
            raise InputError(
                f"SMC needs 16 `particles` or more for each of its {self.chains} `chains`."
            )

    @property
    def leaps(self) -> int:
        return self.leapfrog if self.kernel == "mala" else 0

    @property
    def small(self) -> int:
        return min(SMALL_FOR_LEAPS, self.particles // (20 * self.chains))

    def bare_kernel(self, reference: str) -> Kernel:
        return self.kernel if callable(self.kernel) else super().bare_kernel(reference)

    def plan(self, problem: Any, seed: int) -> Plan:
        return Sequential(self, problem, seed)
