"""What samplers and SMC share: independent chains about one reference, scattered over workers."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from dawf.core.arrays import Array, same
from dawf.core.failures import failure_tables
from dawf.core.lockstep import in_lockstep
from dawf.core.protocols import Backend, State, Tables, Verdict
from dawf.core.spread import ROUND_TRIP, Spread
from dawf.methods.inverse_plan import InversePlan
from dawf.methods.mcmc import assessment, references
from dawf.methods.mcmc.frames import Frames
from dawf.methods.mcmc.invariance import kernel_fingerprint
from dawf.methods.mcmc.setup import Setup
from dawf.methods.mcmc.warmup import Schedule
from dawf.methods.summaries import fit_draws, judge_fit, spread_rows
from dawf.methods.variational.optimum import TEMPER
from dawf.problem.inverse import InverseProblem

if TYPE_CHECKING:
    from dawf.methods.mcmc.methods import Moves

FIT = "fit"  # beside the chains' numbers, in the names of a state


class ChainPlan(InversePlan):
    def __init__(self, method: "Moves", problem: Any, seed: int, rows: int, thin: int = 1) -> None:
        InverseProblem.require(problem, type(method).__name__)
        if method.gradients:
            problem.require_derivatives("MALA")
        from_reference = method.ladder_from == "reference"
        self.reference = references.choose_reference(
            method.reference, problem, method.small, from_reference
        )
        kernel, size = method.build_kernel(self.reference, problem), problem.prior.size
        super().__init__(method, problem, seed)
        self.settings |= {"reference": self.reference, "acceptance": method.target_rate}
        self.chains = method.chains
        self._seconds, learns = self.probe.seconds, self.reference == "learnt"
        self.tasks = self.chains * (rows if self._seconds * rows > ROUND_TRIP else 1)
        warmup = method.warmup_steps(self.reference, size)
        self.setup = Setup(
            problem=problem,
            derived=self.probe.derived,
            stored=self.probe.stored.size,
            kernel=kernel,
            gradients=method.gradients,
            acceptance=method.target_rate,
            step=method.step,
            from_reference=from_reference and self.reference != "prior",
            rows=rows,
            thin=thin,
            schedule=Schedule(warmup, size, learns, 1 / max(100, self.probe.misfit_spread)),
            seed=seed,
            reference=problem.reference if self.reference == "supplied" else None,
        )
        self.memory = 8 * self.chains * (rows + 2) * (3 * size + self.probe.values.size)
        self._own_kernel = getattr(method, "kernel", None)

    def fingerprint(self) -> State:
        parts = self.probe.fingerprint()
        if self.reference == "supplied" and (reference := self.problem.reference):
            wave = np.sin(1 + np.arange(reference.mean.size))[None]
            parts["the reference"] = Frames.tempered(reference, np.ones(1)).to_white(wave)
        if callable(self._own_kernel):
            parts["the kernel"] = kernel_fingerprint(self._own_kernel)
        if self.problem.surrogate:
            parts["the surrogate"] = self.problem.surrogate.evaluate(self.probe.first_point).misfit
        return parts

    def differences(self, fingerprint: Mapping[str, Array], state: State) -> list[str]:
        changed = super().differences(fingerprint, state)
        if changed or not self.probe.repeats or self.problem.model.stochastic:
            return changed
        # A model can be the same over most of the prior, and differ where the chains are.
        numbers = range(min(4, self.chains))
        now = [self.problem.evaluate(state[f"{n}/white"][-1:]).misfit for n in numbers]
        before = [state[f"{n}/misfit"][-1:] for n in numbers]
        return [] if same(np.array(before), np.array(now)) else ["the model"]

    def start_chains(self, task: Callable[..., State], backend: Backend) -> State:
        fit: State = {}
        if self.reference in references.FITTED:
            fit = references.fit_reference(self.reference, self.probe, backend)
        state = self.resume({f"{FIT}/{name}": each for name, each in fit.items()}, backend)
        return self.joined(state, self.scatter(task, range(self.chains), backend))

    def resume(self, state: State, backend: Backend) -> State:
        state = dict(state)
        if fit := self.part(state, FIT):  # in the setup, it reaches each worker only once
            self.setup = replace(
                self.setup, reference=references.as_gaussian(fit), centres=fit["centres"]
            )
        return state

    def tables(self, state: State) -> Tables:
        return failure_tables(self.split(state), "chain", self.problem.parameters.dataset)

    def health(self, state: State) -> dict[str, Any]:
        others = self.probe.solves + sum(
            int(state.get(f"{owner}/solves", 0)) for owner in (FIT, "scouts", "predicted")
        )
        health = {"solves": others + int(self.each(state, "solves").sum())}
        health["failed_solves"] = int(self.each(state, "failed").sum())
        if self.problem.surrogate:
            health["surrogate_solves"] = int(self.each(state, "surrogate_solves").sum())
        return health

    def report(
        self, verdict: Verdict, result: Tables, state: State, backend: Backend, tempered: bool
    ) -> None:
        """On the fit, the reference and the solves."""
        if count := fit_draws(self.problem):
            rows = spread_rows(result["posterior"], self.problem.parameters, count)
            judge_fit(verdict, self.probe, rows, backend)
            state["predicted/solves"] = np.array(len(rows))
        if fit := self.part(state, FIT):
            verdict.tables["reference"] = xr.Dataset({"eigenvalue": ("rank", fit["eigenvalues"])})
            if self.reference == "laplace":
                verdict.tables["map"] = self.probe.labelled(fit["mean"][None])
            if fit["rival"] and (not tempered or self.setup.from_reference):
                verdict.warnings.append(
                    f"{TEMPER} Temper from the prior: set `temperatures` to 8 or more."
                )
        assessment.solves(
            verdict, result, self.health(state), int(self.each(state, "failed_in_posterior").sum())
        )
        verdict.note_repeatability(self.probe.repeats, int(self.each(state, "timed_out").sum()))

    def scatter(
        self,
        task: Callable[..., Any],
        items: Sequence[Any],
        backend: Backend,
        rows: int | None = None,
    ) -> list[Any]:
        """A chain to a worker or, if solves are slow and workers would idle, a solve to each."""
        derivatives = self.problem.derivatives if self.setup.gradients and not rows else None
        spread = Spread(
            derivatives.model if derivatives else self.problem.model, backend, self._seconds
        )
        each = spread.batches(rows or self.setup.rows)
        if len(items) < backend.workers and spread.pays(len(items) * each, each):
            results = in_lockstep(functools.partial(task, self.setup), items, spread)
            self._seconds = spread.seconds
            return results
        return backend.map(task, self.setup, items)

    def split(self, state: State) -> list[State]:
        parts: dict[str, State] = {}
        for key, array in state.items():
            owner, name = key.split("/")
            parts.setdefault(owner, {})[name] = array
        return [parts[str(number)] for number in range(self.chains)]

    def joined(self, state: State, chains: Sequence[State]) -> State:
        own = {
            f"{n}/{name}": array for n, chain in enumerate(chains) for name, array in chain.items()
        }
        return {f"{FIT}/{name}": each for name, each in self.part(state, FIT).items()} | own

    def each(self, state: State, name: str) -> Array:
        return np.stack([state[f"{number}/{name}"] for number in range(self.chains)])

    @staticmethod
    def part(state: State, owner: str) -> State:
        prefix = f"{owner}/"
        return {key.removeprefix(prefix): state[key] for key in state if key.startswith(prefix)}
