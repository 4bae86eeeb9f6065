"""A sampler applied to a problem: the chains are scattered, and their results gathered."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from dawf.core.arrays import Array, same
from dawf.core.errors import InputError
from dawf.core.failures import failure_tables
from dawf.core.lockstep import in_lockstep
from dawf.core.protocols import Backend, Plan, Records, Series, Stage, State, Tables, Verdict
from dawf.core.settings import describe
from dawf.core.spread import ROUND_TRIP, Spread
from dawf.methods.mcmc import assessment
from dawf.methods.mcmc.frames import Frames
from dawf.methods.mcmc.invariance import kernel_fingerprint
from dawf.methods.mcmc.ladder import Setup, advance_chain, start_chain
from dawf.methods.mcmc.warmup import Schedule
from dawf.problem.inverse import InverseProblem
from dawf.problem.probe import Probe, changed_parts
from dawf.stats.convergence import streamed_r_hat
from dawf.stats.moments import Moments

if TYPE_CHECKING:
    from dawf.methods.mcmc.methods import Sampler

SMALL_PROBLEM = 32  # unknowns; the warm-up that learns a covariance grows like their square
MAX_LEARNT = 500
DRAW_DIMS = ("chain", "draw")


class Sampling(Plan):
    extensible = ("draws",)

    def __init__(self, method: "Sampler", problem: Any, seed: int) -> None:
        if not isinstance(problem, InverseProblem):
            raise InputError(
                f"{type(method).__name__} needs an InverseProblem, not {type(problem).__name__}."
            )
        self.method, self.problem = method, problem
        reference = _choose_reference(method, problem)
        size, learns = problem.prior.size, reference == "learnt"
        warmup = method.warmup
        if warmup is None:
            warmup = 1000 * (size + 2) if learns else 2000
        self.settings = describe(method) | {"reference": reference, "warmup": warmup}
        self.stages = [Stage("warm-up", warmup), Stage("sampling", method.draws * method.thin)]

        self.probe = Probe(problem, seed)
        self.constants, self._seconds = problem.constants, self.probe.seconds
        slow = self._seconds * method.temperatures > ROUND_TRIP
        self.tasks = method.chains * (method.temperatures if slow else 1)
        self.values, self.stored = self.probe.values, self.probe.stored
        self.setup = Setup(
            problem=problem,
            derived=self.probe.derived,
            stored=self.stored.size,
            kernel=method.choose_kernel(reference),
            acceptance=method.acceptance,
            step=method.step,
            reference=reference,
            from_reference=method.ladder_from == "reference" and reference == "supplied",
            rungs=method.temperatures,
            thin=method.thin,
            schedule=Schedule(warmup, size, learns, 1 / max(100, self.probe.misfit_spread)),
            seed=seed,
        )
        self.series = self._series()
        rung = 2 * size + self.values.size + (4 * size**2 if learns else 0)
        self.memory = 8 * method.chains * (method.temperatures * rung + 2 * self.values.size)

    def fingerprint(self) -> State:
        parts = self.probe.fingerprint()
        if self.setup.reference == "supplied" and (reference := self.problem.reference):
            frames = Frames.tempered(reference, np.ones(1))
            parts["the reference"] = frames.to_white(
                np.sin(1 + np.arange(reference.mean.size))[None]
            )
        if "kernel" in self.settings:
            parts["the kernel"] = kernel_fingerprint(self.setup.kernel)
        return parts

    def differences(self, fingerprint: Mapping[str, Array], state: State) -> list[str]:
        changed = changed_parts(fingerprint, self.fingerprint())
        if not self.probe.repeats:
            return [part for part in changed if part != "the model"]
        if changed or self.problem.model.stochastic:
            return [part for part in changed if part != "the model" or "the prior" not in changed]
        # A model can be the same over most of the prior, and differ where the chains are.
        chains = self._split(state)[:4]
        now = [self.problem.evaluate(chain["white"][-1:]).misfit for chain in chains]
        before = [chain["misfit"][-1:] for chain in chains]
        return [] if same(np.array(before), np.array(now)) else ["the model"]

    def start(self, backend: Backend) -> State:
        return _join(self._map(start_chain, range(self.method.chains), backend))

    def advance(
        self, state: State, start: int, stop: int, backend: Backend
    ) -> tuple[State, Records]:
        tasks = [(number, chain, start, stop) for number, chain in enumerate(self._split(state))]
        chains, draws = zip(*self._map(advance_chain, tasks, backend), strict=True)
        values, misfit, energy = (
            np.stack([each[name] for each in draws]) for name in ("values", "misfit", "energy")
        )
        first = max(0, start - self.setup.schedule.steps) // self.method.thin
        records: dict[str, Array] = {
            f"posterior/{name}": rows for name, rows in self.stored.split(values).items()
        }
        records["sample_stats/misfit"] = misfit
        if self.method.temperatures > 1:
            records["sample_stats/energy"] = energy
        for group in self.series:
            records[f"{group}/draw"] = first + np.arange(misfit.shape[1])
        return _join(list(chains)), records

    def longest_round(self, size: int) -> int:
        return self.method.thin * max(1, size // self.series["posterior"].row_bytes)

    def tables(self, state: State) -> Tables:
        chains = self._split(state)
        tables = failure_tables(chains, "chain", self.problem.parameters.dataset)
        if moments := self._moments(chains):
            pooled = functools.reduce(Moments.merge, moments)
            tables["posterior_mean"] = self.values.dataset(pooled.mean)
            tables["posterior_variance"] = self.values.dataset(pooled.variance)
            tables["ladder"] = _ladder(chains, moments[0].weight)
        return tables

    def health(self, state: State) -> dict[str, Any]:
        chains = self._split(state)
        health: dict[str, Any] = {
            "solves": self.probe.solves + int(_stack(chains, "solves").sum()),
            "failed_solves": int(_stack(chains, "failed").sum()),
        }
        if moments := self._moments(chains):
            steps = moments[0].weight
            health["acceptance"] = float(_stack(chains, "accepted")[:, -1].mean() / steps)
            if self.method.temperatures > 1:
                health["lowest_swap_rate"] = float(1 - _stack(chains, "rejection").max() / steps)
            if np.isfinite(r_hat := self._r_hat(moments)).any():
                health["r_hat"] = float(r_hat[np.isfinite(r_hat)].max())
        return health

    def conclude(self, result: Tables, state: State, backend: Backend, append: Any) -> Verdict:
        chains = self._split(state)
        r_hat = self.values.split(self._r_hat(self._moments(chains)))
        verdict = Verdict()
        assessment.convergence(verdict, result, r_hat, self.settings)
        assessment.moves(verdict, result, self.settings)
        finite = np.isfinite(_stack(chains, "values")).sum(axis=(0, 1)) > 0
        spoilt = self.values.split(finite & ~np.isfinite(_stack(chains, "mean")).all(axis=0))
        verdict.warnings += [
            f"The output {name!r} was sometimes NaN or infinite, so its mean and variance are too."
            for name in spoilt
            if spoilt[name].any()
        ]
        failed = int(_stack(chains, "failed_in_posterior").sum())
        assessment.solves(verdict, result, self.health(state), failed)
        verdict.note_repeatability(self.probe.repeats, int(_stack(chains, "timed_out").sum()))
        return verdict

    def _map(self, task: Callable[..., Any], items: Sequence[Any], backend: Backend) -> list[Any]:
        """A chain to a worker or, if solves are slow and workers would idle, a solve to each."""
        spread = Spread(self.problem.model, backend, self._seconds)
        each, chains = spread.batches(self.method.temperatures), len(items)
        if chains < backend.workers and spread.pays(chains * each, each):
            results = in_lockstep(functools.partial(task, self.setup), items, spread)
            self._seconds = spread.seconds
            return results
        return backend.map(task, self.setup, items)

    def _series(self) -> dict[str, Series]:
        chains, rungs = self.method.chains, self.method.temperatures
        stats = xr.Dataset({"misfit": (DRAW_DIMS, np.empty((chains, 0)))})
        if rungs > 1:
            stats["energy"] = ((*DRAW_DIMS, "rung"), np.empty((chains, 0, rungs)))
        posterior = self.stored.dataset(np.empty((chains, 0, self.stored.size)), DRAW_DIMS)
        coords = {"chain": np.arange(chains), "draw": np.arange(0)}
        return {
            name: Series(template.assign_coords(coords), "draw", self.method.draws)
            for name, template in {"posterior": posterior, "sample_stats": stats}.items()
        }

    def _split(self, state: State) -> list[State]:
        chains: list[State] = [{} for _ in range(self.method.chains)]
        for key, array in state.items():
            number, name = key.split("/")
            chains[int(number)][name] = array
        return chains

    def _moments(self, chains: list[State]) -> list[Moments]:
        steps = int(chains[0]["steps"]) - self.setup.schedule.steps
        return [Moments(steps, each["mean"], each["squares"]) for each in chains if steps > 0]

    @staticmethod
    def _r_hat(moments: list[Moments]) -> Array:
        means = np.array([each.mean for each in moments])
        return streamed_r_hat(means, np.array([each.variance for each in moments]))


def _choose_reference(method: "Sampler", problem: InverseProblem) -> Any:
    reference, size = method.reference, problem.prior.size
    if reference == "auto":
        reference = (
            "supplied" if problem.reference else "learnt" if size <= SMALL_PROBLEM else "prior"
        )
    if reference == "supplied" and not problem.reference:
        raise InputError("`reference` is 'supplied', but the problem has no `reference`.")
    if reference == "learnt" and size > MAX_LEARNT:
        raise InputError(
            f"A reference can be learnt for at most {MAX_LEARNT} unknowns, and there are {size}. "
            "Use reference='prior', or supply one."
        )
    if method.ladder_from == "reference" and reference == "learnt":
        raise InputError("ladder_from='reference' needs a reference that the problem supplies.")
    return reference


def _join(chains: list[State]) -> State:
    return {f"{n}/{name}": array for n, chain in enumerate(chains) for name, array in chain.items()}


def _stack(chains: list[State], name: str) -> Array:
    return np.stack([chain[name] for chain in chains])


def _ladder(chains: list[State], steps: float) -> xr.Dataset:
    by_rung = ("chain", "rung")
    ladder = {
        "beta": (by_rung, _stack(chains, "beta")),
        "step": (by_rung, _stack(chains, "step")[..., 0]),
        "acceptance": (by_rung, _stack(chains, "accepted") / steps),
    }
    if chains[0]["rejection"].size:
        ladder["swap_rate"] = (("chain", "pair"), 1 - _stack(chains, "rejection") / steps)
        return xr.Dataset(ladder | {"round_trips": ("chain", _stack(chains, "round_trips"))})
    return xr.Dataset(ladder)
