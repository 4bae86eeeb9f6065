"""The ensemble smoother with multiple data assimilation: the filter's analysis, repeated on the
same data with inflated noise."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from dawf.core.arrays import Array
from dawf.core.errors import InputError
from dawf.core.failures import failure_tables
from dawf.core.model import Model
from dawf.core.protocols import Backend, Block, Records, Series, Stage, State, Tables, Verdict
from dawf.methods.inverse_plan import InversePlan
from dawf.methods.kalman import by_columns, by_members
from dawf.methods.kalman.assessment import report_solves
from dawf.methods.kalman.blocks import Cuts
from dawf.methods.kalman.cycle import Cycle
from dawf.methods.kalman.draws import MemberDraws
from dawf.methods.kalman.ensemble import Setup
from dawf.methods.kalman.resident import EnsemblePlan
from dawf.methods.summaries import fit_table
from dawf.problem.inverse import InverseProblem
from dawf.problem.observations import ONCE, ArrayObservations
from dawf.problem.priors.base import Prior
from dawf.stats.moments import Moments
from dawf.stats.scores import poor_fit

if TYPE_CHECKING:
    from dawf.methods.kalman.methods import ESMDA

CAVEAT = "ES-MDA is exact only for linear Gaussian problems, as the members grow in number"


class Smoothing(EnsemblePlan, InversePlan):
    extensible = ("max_failed",)

    def __init__(self, method: "ESMDA", problem: InverseProblem, seed: int) -> None:
        InverseProblem.require(problem, "ESMDA")
        if problem.data is None or problem.noise is None or problem.noise.sd_name:
            raise InputError("ESMDA needs `forward`, `data` and noise of a known level. Use PCN.")
        self.count, prior, layout = method.members, problem.prior, problem.parameters
        data = problem.constants["observed_data"]["data"].expand_dims(ONCE)
        observations = ArrayObservations(data, None, 0, problem.noise, problem.sensors)
        self.seen, self.weights = observations.at(0), method.weights()
        geometry = method.geometry(layout, None, observations.cov)
        self.sensors = None if geometry is None else geometry.sensors(observations, None)
        self.many = not geometry and by_members.suits(
            self.count, layout.size, data.size, method.rotate
        )

        InversePlan.__init__(self, method, problem, seed)
        # Members are the Gaussian variables behind the parameters, so bounds hold anyway.
        forward = Model(
            problem.model.function,
            "forward",
            functools.partial(_argument, prior),
            problem.model.result,
        )
        setup = Setup(
            count=self.count,
            size=layout.size,
            slots=1,
            cuts=Cuts.choose(self.count, layout.size, 1, forward.batch_size or 1, self.many),
            draws=MemberDraws(seed),
            dynamics=None,
            observe=forward,
            starts=np.array([span.start for span in layout.spans.values()]),
            bounds=None,
            geometry=geometry,
            update=method.update(),
        )
        super().__init__(setup, {"forward": self.probe.seconds}, method.max_failed)
        self.stages, stored = [Stage("iterating", len(self.weights))], self.probe.stored
        fit = xr.Dataset({"chi_squared": ("iteration", np.empty(0))}, {"iteration": np.arange(0)})
        self.series = {
            "posterior": Series.of_draws(stored, 1, self.count),
            "fit": Series(fit, "iteration", len(self.weights) + 1),
        }

    def populate(self) -> Array:
        return self.ensemble.draw(self.problem.prior.size, self.problem.prior.latent)

    @np.errstate(all="ignore")
    def advance(
        self, state: State, start: int, stop: int, backend: Backend
    ) -> tuple[State, Records]:
        state, seen, fits = self.without_members(state), self.seen, []
        for step in range(start, stop):
            fits.append(self._fit(state, step))
            weight = self.weights[step]
            cov = None if seen.cov is None else seen.cov * weight
            cycle = Cycle(
                step, seen._replace(sd=seen.sd * weight**0.5, cov=cov), None, summarise=False
            )
            if self.many:
                by_members.assimilate(self.ensemble, cycle)
            else:
                by_columns.assimilate(self.ensemble, cycle, self.sensors)
        records = {"fit/chi_squared": np.array(fits), "fit/iteration": np.arange(start, stop)}
        return self.with_members(state), records

    def tables(self, state: State) -> Tables:
        def label(latent: Array, dims: tuple[str]) -> xr.Dataset:
            return self.problem.parameters.dataset(self.problem.prior.from_latent(latent), dims)

        return failure_tables([state], "member", label)

    @np.errstate(all="ignore")
    def conclude(
        self, result: Tables, state: State, backend: Backend, append: Callable[[Records], None]
    ) -> Verdict:
        last, probe, moments = len(self.weights), self.probe, None
        fit = self._fit(state, last)
        append({"fit/chi_squared": np.array([fit]), "fit/iteration": np.array([last])})
        shapes = {name: variable.size for name, variable in probe.derived.variables.items()}
        for number, (first, latent) in enumerate(self.ensemble.pieces(last)):
            [derived] = self.ensemble.blocks.apply(_derived, [number], shapes)
            values = np.hstack([self.problem.prior.from_latent(latent), derived])
            append(Series.draw_records(probe.stored, values[None, :, : probe.stored.size], first))
            # A member that was replaced just now has no outputs.
            solved = ~np.isnan(derived).all(axis=1) if shapes else np.ones(len(values), bool)
            if solved.any():
                own = Moments.of(values[solved])
                moments = moments.merge(own) if moments else own

        verdict = Verdict(
            summary=[
                f"Fit: residuals of {fit**0.5:,.2f} times the noise, over {self.count:,} members",
                CAVEAT,
            ]
        )
        if moments:
            verdict.tables["posterior_mean"] = probe.values.dataset(moments.mean)
            verdict.tables["posterior_variance"] = probe.values.dataset(moments.variance)
        outputs = functools.reduce(Moments.merge, self.ensemble.each(by_members.predicted_moments))
        verdict.tables |= fit_table(self.problem, outputs)
        if poor_fit(fit, self.seen.present.size):
            verdict.warnings.append(
                f"The members do not fit the data: their residuals are {fit**0.5:,.1f} times the "
                "noise. Raise `iterations` and `members`, or localise; then check the model."
            )
        report_solves(verdict, state, probe.repeats)
        return verdict

    def _fit(self, state: State, step: int) -> float:
        """Solve every member. Returns the mean squared residual, in units of the noise."""
        self.forecast(state, step, (0, 0), self.seen)
        return sum(self.ensemble.each(_squared_residuals, self.seen)) / (
            self.count * self.seen.present.size
        )


def _argument(prior: Prior, latent: Array) -> Any:
    return prior.unpack(prior.from_latent(np.atleast_2d(latent)).reshape(latent.shape))


def _squared_residuals(setup: Setup, block: Block, seen: Any) -> float:
    return float((seen.whiten(block.data["predicted"] - seen.values) ** 2).sum())


def _derived(setup: Setup, block: Block, sizes: dict[str, int]) -> Array:
    count, found = len(block.data["predicted"]), block.data["derived"]
    columns = [
        found[name].reshape(count, size) if name in found else np.full((count, size), np.nan)
        for name, size in sizes.items()
    ]
    return np.hstack([np.empty((count, 0)), *columns])
