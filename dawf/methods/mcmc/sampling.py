"""A Markov chain method applied to a problem."""

import functools
import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from dawf.core.arrays import Array
from dawf.core.protocols import Backend, Records, Series, Stage, State, Tables, Verdict
from dawf.methods.mcmc import assessment, scouts
from dawf.methods.mcmc.chain_plan import ChainPlan
from dawf.methods.mcmc.ladder import advance_chain, start_chain
from dawf.methods.variational.optimum import TEMPER
from dawf.stats.convergence import streamed_r_hat
from dawf.stats.moments import Moments

if TYPE_CHECKING:
    from dawf.methods.mcmc.methods import Sampler

FIRST_CHECK, CHECK_GROWTH = 100, 1.25  # in draws, when stopping on a target
WARMUP_PER_SCOUT_STEP = 20
FEWEST_SCOUT_STEPS = 50


class Sampling(ChainPlan):
    extensible = ("draws", "target_ess", "target_r_hat")

    def __init__(self, method: "Sampler", problem: Any, seed: int) -> None:
        super().__init__(method, problem, seed, method.temperatures, method.thin)
        self.method, self.warmup = method, self.setup.schedule.steps
        self.settings["warmup"] = self.warmup
        self.has_target = bool(method.target_ess or method.target_r_hat)
        checks = (round(FIRST_CHECK * CHECK_GROWTH**n) for n in itertools.count())
        ends = (
            list(itertools.takewhile(lambda n: n < method.draws, checks)) if self.has_target else []
        )
        lengths = np.diff([0, *ends, method.draws]).tolist()
        self.stages = [
            Stage("warm-up", self.warmup),
            *(Stage("sampling", n * method.thin) for n in lengths),
        ]

        posterior = Series.of_draws(self.probe.stored, method.chains, method.draws)
        stats = xr.Dataset(coords={dim: posterior.template[dim] for dim in ("chain", "draw")})
        stats["misfit"] = ("chain", "draw"), np.empty((method.chains, 0))
        if method.temperatures > 1:
            stats["energy"] = (
                ("chain", "draw", "rung"),
                np.empty((method.chains, 0, method.temperatures)),
            )
        self.series = {"posterior": posterior, "sample_stats": posterior._replace(template=stats)}
        if self.reference == "learnt":
            self.memory += 32 * method.chains * method.temperatures * problem.prior.size**2

    def start(self, backend: Backend) -> State:
        return self.start_chains(start_chain, backend)

    def advance(
        self, state: State, start: int, stop: int, backend: Backend
    ) -> tuple[State, Records]:
        tasks = [(number, chain, start, stop) for number, chain in enumerate(self.split(state))]
        chains, draws = zip(*self.scatter(advance_chain, tasks, backend), strict=True)
        values, misfit, energy = (
            np.stack([each[name] for each in draws]) for name in ("values", "misfit", "energy")
        )
        first = max(0, start - self.warmup) // self.method.thin
        records = Series.draw_records(self.probe.stored, values, first)
        stats = {"misfit": misfit, "energy": energy, "draw": records["posterior/draw"]}
        return self.joined(state, chains), records | {
            f"sample_stats/{n}": each for n, each in stats.items()
        }

    def reached(self, state: State, result: Callable[[], Tables]) -> bool:
        if not self.has_target or not self._moments(state):
            return False
        table = assessment.diagnostics(result(), self._suspicion(state), self.method.target_ess)
        return not assessment.short_of_target(table, self.settings)

    def longest_round(self, size: int) -> int:
        return self.method.thin * max(1, size // self.series["posterior"].row_bytes)

    def tables(self, state: State) -> Tables:
        tables = super().tables(state)
        if moments := self._moments(state):
            pooled = functools.reduce(Moments.merge, moments)
            tables["posterior_mean"] = self.probe.values.dataset(pooled.mean)
            tables["posterior_variance"] = self.probe.values.dataset(pooled.variance)
            tables["ladder"] = self._ladder(state, pooled.weight / self.chains)
        return tables

    def health(self, state: State) -> dict[str, Any]:
        health = super().health(state)
        if moments := self._moments(state):
            steps = moments[0].weight
            health["acceptance"] = float(self.each(state, "accepted")[:, -1].mean() / steps)
            if self.method.temperatures > 1:
                health["lowest_swap_rate"] = float(1 - self.each(state, "rejection").max() / steps)
            if np.isfinite(r_hat := self._r_hat(moments)).any():
                health["r_hat"] = float(r_hat[np.isfinite(r_hat)].max())
        return health

    def conclude(self, result: Tables, state: State, backend: Backend, append: Any) -> Verdict:
        verdict, tempered = Verdict(), self.method.temperatures > 1
        settings = self.settings | {"draws": result["posterior"].sizes["draw"]}
        table = assessment.diagnostics(result, self._suspicion(state), self.method.target_ess)
        assessment.convergence(verdict, table, settings)
        assessment.moves(verdict, result, settings)
        if not tempered and self._scouts_find_more(result, state, backend):
            verdict.warnings.append(f"{TEMPER} Temper: set `temperatures` to 8 or more.")
        if not getattr(self.method, "adjusted", True):
            verdict.warnings.append(
                "ULA skips the accept step, so this result is biased. Lower `step` to see by how "
                "much, or use MALA as it is."
            )
        finite = np.isfinite(self.each(state, "values")).sum(axis=(0, 1)) > 0
        spoilt = self.probe.values.split(
            finite & ~np.isfinite(self.each(state, "mean")).all(axis=0)
        )
        verdict.warnings += [
            f"The output {name!r} was sometimes NaN or infinite, so its mean and variance are too."
            for name in spoilt
            if spoilt[name].any()
        ]
        self.report(verdict, result, state, backend, tempered)
        return verdict

    def _scouts_find_more(self, result: Tables, state: State, backend: Backend) -> bool:
        size = self.problem.prior.size
        steps = min(self.warmup // WARMUP_PER_SCOUT_STEP, 50 * (size + 2))
        if size > scouts.MAX_UNKNOWNS or steps < FEWEST_SCOUT_STEPS:
            return False
        tasks = [(group, steps) for group in range(scouts.GROUPS)]
        ends, costs, solves = zip(
            *self.scatter(scouts.scout, tasks, backend, scouts.SCOUTS), strict=True
        )
        state["scouts/solves"] = np.array(sum(solves))
        draws = [
            assessment.read_draws(result["posterior"][name], np.arange(variable.size))
            for name, variable in self.problem.parameters.variables.items()
        ]
        usual = np.median(scouts.cost(self.each(state, "misfit"), self.each(state, "white")))
        return scouts.found_another_mode(
            np.vstack(ends),
            np.hstack(costs),
            np.dstack(draws).reshape(-1, self.problem.parameters.size),
            usual,
        )

    def _moments(self, state: State) -> list[Moments]:
        steps = int(state["0/steps"]) - self.warmup
        numbers = range(self.chains if steps > 0 else 0)
        return [Moments(steps, state[f"{n}/mean"], state[f"{n}/squares"]) for n in numbers]

    def _suspicion(self, state: State) -> dict[str, Array]:
        return self.probe.values.split(self._r_hat(self._moments(state)))

    @staticmethod
    def _r_hat(moments: list[Moments]) -> Array:
        means = np.array([each.mean for each in moments])
        return streamed_r_hat(means, np.array([each.variance for each in moments]))

    def _ladder(self, state: State, steps: float) -> xr.Dataset:
        by_rung = ("chain", "rung")
        ladder: dict[str, Any] = {
            "beta": (by_rung, self.each(state, "beta")),
            "step": (by_rung, self.each(state, "step")[..., 0]),
            "acceptance": (by_rung, self.each(state, "accepted") / steps),
        }
        if self.method.temperatures > 1:
            ladder["swap_rate"] = ("chain", "pair"), 1 - self.each(state, "rejection") / steps
            ladder["round_trips"] = "chain", self.each(state, "round_trips")
        return xr.Dataset(ladder)
