"""Sequential Monte Carlo applied to a problem. Its chains are independent islands of particles."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from scipy.special import logsumexp

from dawf.core.errors import ModelError
from dawf.core.protocols import Backend, Records, Series, Stage, State, Tables, Verdict
from dawf.methods.mcmc import assessment
from dawf.methods.mcmc.chain_plan import ChainPlan
from dawf.methods.mcmc.island import advance_island, is_done, start_island
from dawf.stats.convergence import streamed_r_hat
from dawf.stats.evidence import evidence_table
from dawf.stats.moments import Moments

if TYPE_CHECKING:
    from dawf.methods.mcmc.methods import SMC

MOVES_PER_CHECK = 10
MAX_STAGES = 300
UNMIXED = 0.5


class Sequential(ChainPlan):
    open_ended = True

    def __init__(self, method: "SMC", problem: Any, seed: int) -> None:
        rows = -(-method.particles // method.chains)
        super().__init__(method, problem, seed, rows)
        self.max_moves = method.max_moves
        checks = -(-MAX_STAGES * method.max_moves // MOVES_PER_CHECK)
        self.stages = [Stage("annealing", MOVES_PER_CHECK)] * checks
        self.series = {"posterior": Series.of_draws(self.probe.stored, self.chains, rows)}

    def start(self, backend: Backend) -> State:
        return self.start_chains(start_island, backend)

    def advance(
        self, state: State, start: int, stop: int, backend: Backend
    ) -> tuple[State, Records]:
        tasks = [
            (n, island, start, stop, self.max_moves) for n, island in enumerate(self.split(state))
        ]
        return self.joined(state, self.scatter(advance_island, tasks, backend)), {}

    def reached(self, state: State, result: Callable[[], Tables]) -> bool:
        return all(is_done(island, self.max_moves) for island in self.split(state))

    def longest_round(self, size: int) -> int:
        return MOVES_PER_CHECK

    def health(self, state: State) -> dict[str, Any]:
        return super().health(state) | {"beta": float(self.each(state, "beta").min())}

    def conclude(
        self, result: Tables, state: State, backend: Backend, append: Callable[[Records], None]
    ) -> Verdict:
        if (beta := self.each(state, "beta").min()) < 1:
            raise ModelError(f"SMC ended at β = {beta:.3g}. Give it a better `reference`.")
        probe, values, islands = self.probe, self.each(state, "values"), self.split(state)
        # Copies of one particle are neighbours, so the diagnostics see how alike they still are.
        append(Series.draw_records(probe.stored, values[..., : probe.stored.size], 0))
        own, pooled = Moments.of(values), Moments.of(values.reshape(-1, probe.values.size))
        draws = {
            "posterior": probe.stored.dataset(values[..., : probe.stored.size], ("chain", "draw")),
            "sample_stats": xr.Dataset({"misfit": (("chain", "draw"), self.each(state, "misfit"))}),
        }
        verdict = Verdict(
            {
                "posterior_mean": probe.values.dataset(pooled.mean),
                "posterior_variance": probe.values.dataset(pooled.variance),
                "sample_stats": draws["sample_stats"],
                "stages": _stages(islands),
            }
        )
        table = assessment.diagnostics(
            draws, probe.values.split(streamed_r_hat(own.mean, own.variance))
        )
        assessment.convergence(verdict, table, self.settings)

        estimates = self.each(state, "log_evidence")
        between = estimates.var(ddof=1) if self.chains > 1 else 0
        error = np.sqrt(max(self.each(state, "variance").mean(), between) / self.chains)
        log_evidence = logsumexp(estimates) - np.log(self.chains)
        verdict.tables["evidence"] = evidence_table(log_evidence, error)
        stages = verdict.tables["stages"]
        verdict.summary += [
            f"Stages: up to {stages.sizes['stage']}, of {float(stages['moves'].mean()):.0f} moves "
            f"on average, about the {self.reference} reference",
            f"Log evidence: {log_evidence:.3f} ± {error:.3f}",
        ]
        if float(stages["memory"].max()) > UNMIXED:
            verdict.warnings.append(
                "The moves did not mix the particles, so the weights may have collapsed and the "
                "evidence may be too low. Raise `max_moves`, or use a better `reference`."
            )
        self.report(verdict, result | draws, state, backend, tempered=True)
        return verdict


def _stages(islands: list[State]) -> xr.Dataset:
    longest = max(len(island["history"]) for island in islands)
    table = np.full((len(islands), longest, 4), np.nan)
    for row, island in zip(table, islands, strict=True):
        row[: len(island["history"])] = island["history"]
    names = ("beta", "moves", "acceptance", "memory")
    return xr.Dataset({name: (("chain", "stage"), table[..., i]) for i, name in enumerate(names)})
