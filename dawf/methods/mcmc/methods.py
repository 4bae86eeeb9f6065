"""The samplers that a user names."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

import pydantic

from dawf.core.protocols import Plan
from dawf.core.settings import Count, Fraction, Natural, settings
from dawf.methods.mcmc.kernels import Kernel, pcn_step, student_step, with_fresh_draws
from dawf.methods.mcmc.sampling import Sampling

MAX_CHAINS = 10_000
MAX_TEMPERATURES = 1_000


@settings
class Sampler:
    """What the Markov chain methods have in common.

    `draws` are stored from each of `chains`, one every `thin` steps, after `warmup` steps.

    The kernel moves about a `reference`: the prior, the one that the problem supplied, or one
    learnt in an annealed warm-up. "auto" takes a supplied one, and else learns one if the problem
    is small. Its `step` adapts toward the rate `acceptance`, unless it is given.

    With more than one of `temperatures`, each chain is a ladder from `ladder_from` to the
    posterior, and the run gives the evidence.
    """

    chains: Annotated[Count, pydantic.Field(le=MAX_CHAINS)] = 4
    draws: Count = 1000
    warmup: Natural | None = None
    thin: Count = 10
    temperatures: Annotated[Count, pydantic.Field(le=MAX_TEMPERATURES)] = 1
    reference: Literal["auto", "prior", "supplied", "learnt"] = "auto"
    ladder_from: Literal["prior", "reference"] = "prior"
    step: Annotated[float, pydantic.Field(gt=0, le=1)] | None = None
    acceptance: Fraction = 0.25

    def choose_kernel(self, reference: str) -> Kernel:
        raise NotImplementedError

    def plan(self, problem: Any, seed: int) -> Plan:
        return Sampling(self, problem, seed)


@settings
class PCN(Sampler):
    """Preconditioned Crank-Nicolson, whose acceptance rate does not fall as a mesh is refined."""

    def choose_kernel(self, reference: str) -> Kernel:
        return student_step if reference == "learnt" else pcn_step


@settings
class MCMC(Sampler):
    """A user's own `kernel(chains, target, step, rng) -> (chains, accepted)`."""

    kernel: Callable[..., Any]

    def choose_kernel(self, reference: str) -> Kernel:
        return with_fresh_draws(self.kernel)
