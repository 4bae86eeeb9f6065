"""Distances as a plan: each problem's misfit at the others' draws, and then the estimates."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from dawf.core.arrays import Array, same
from dawf.core.errors import InputError
from dawf.core.model import Model, Solves, batched
from dawf.core.protocols import Backend, Records, State, Tables, Verdict
from dawf.core.randomness import Purpose, generator
from dawf.core.variables import Variable, plain_labels
from dawf.problem.inverse import InverseProblem
from dawf.stats.convergence import MIN_DRAWS
from dawf.stats.distances import NAMES, estimate
from dawf.studies.draws import Draws, doubts, require_same
from dawf.studies.revisiting import Revisiting

CHECKED_DRAWS = 3


class Comparison(NamedTuple):
    """The posterior of `problems[0]` against each of the others."""

    problems: Sequence[InverseProblem]
    results: Sequence[xr.DataTree]
    """Of the first problem, and perhaps of the second."""
    names: Sequence[Any] | None


class Misfits:
    """The misfits of several problems. Those with one model, and other data, share its solves."""

    def __init__(self, problems: Sequence[InverseProblem]) -> None:
        self.problems = problems

    def __call__(self, parameters: Array) -> Array:
        outputs: dict[tuple[int, Any], Array] = {}
        misfits = np.empty((len(parameters), len(self.problems)))
        for column, problem in zip(misfits.T, self.problems, strict=True):
            model = problem.model
            key = id(model.function), repr(model.result)
            if key not in outputs:
                outputs[key] = model.solve(parameters, None).output
            column[:] = problem.misfit_of(outputs[key], parameters)
        return np.where(misfits > -np.inf, misfits, np.inf)  # a failed solve has no likelihood

    def model(self) -> Model:
        size = max(problem.model.batch_size or 1 for problem in self.problems)
        shape = (len(self.problems),)
        return Model(batched(self, size=size), "forward", np.asarray, Variable(shape))


class Comparing(Revisiting):
    def __init__(self, comparison: Comparison, most: int | None, seed: int) -> None:
        problems, self.results, self.names = comparison
        _check_comparable(problems)
        self.stored: list[Array | None] = []
        """Each result's own misfits, which need no solves if its sampler kept them."""
        visits = []
        for own, result in enumerate(self.results):
            draws = Draws.of_posterior(result, problems[own], most)
            if draws.length < MIN_DRAWS:
                raise InputError(f"A distance needs {MIN_DRAWS} draws or more from each chain.")
            self.stored.append(_stored_misfits(problems[own], result, draws, "ab"[own]))
            data = {n: each for n, each in problems[own].constants.items() if n == "observed_data"}
            require_same(result, data, "set of data")
            others = [each for number, each in enumerate(problems) if number != own]
            solved = others if self.stored[-1] is not None else [*others, problems[own]]
            visits.append((draws, Misfits(solved).model()))
        super().__init__(visits, seed, "solving")
        self.others = len(problems) - 1
        self.settings = {"name": "Distance", "draws": [draws.rows for draws, _ in visits]}
        self.memory = 8 * self.others * sum(draws.rows for draws, _ in visits)

    def start(self, backend: Backend) -> State:
        gaps = {
            f"gaps {number}": np.full((draws.rows, self.others), np.nan)
            for number, (draws, _) in enumerate(self.visits)
        }
        return {**gaps, "solves": np.array(0)}

    def enter(self, state: State, visit: int, first_row: int, solves: Solves) -> Records:
        rows, stored = slice(first_row, first_row + len(solves.output)), self.stored[visit]
        own = solves.output[:, -1] if stored is None else stored[rows]
        if not np.isfinite(own).all():
            raise InputError("The model has no likelihood at a draw of its own posterior.")
        state[f"gaps {visit}"][rows] = solves.output[:, : self.others] - own[:, None]
        return {}

    def conclude(self, result: Tables, state: State, backend: Backend, append: Any) -> Verdict:
        gaps = [draws.by_chain(state[f"gaps {n}"]) for n, (draws, _) in enumerate(self.visits)]
        found = [
            estimate(gaps[0][..., other], -gaps[1][..., other] if gaps[1:] else None)
            for other in range(self.others)
        ]
        values, errors, overlap = map(np.array, zip(*found, strict=True))
        table = xr.Dataset({"overlap": ("other", overlap)})
        for name, value, error in zip(NAMES, values.T, errors.T, strict=True):
            table.update({name: ("other", value), f"{name}_se": ("other", error)})
        if self.names is None:
            verdict, titles = Verdict({"distance": table.squeeze("other")}), [""]
        else:
            verdict = Verdict({"distance": table.assign_coords(other=plain_labels(self.names))})
            titles = [f"{label}: " for label in self.names]
        for title, (value, error, _) in zip(titles, found, strict=True):
            if np.isnan(value[0]):
                verdict.warnings.append(title + TOO_FAR[len(gaps) - 1])
                continue
            words = zip(("Hellinger", "KL(a‖b)", "KL(b‖a)"), value, error, strict=True)
            verdict.summary.append(title + ", ".join(f"{w} {v:.4g} ± {e:.2g}" for w, v, e in words))
        if count := sum(np.count_nonzero(np.isinf(each)) for each in gaps):
            verdict.warnings.append(
                f"At {count:,} draws of one posterior the other's model failed or gave no "
                "likelihood, so a KL divergence is infinite. If it should not be, mend the model."
            )
        for name, each in zip("ab", self.results, strict=False):
            verdict.warnings += doubts(each, f"Result {name}")
        return verdict


TOO_FAR = (
    "The posteriors overlap too little to be compared from the draws of one, so the distances are "
    "NaN. Sample the other too, and give both results to dawf.distance.",
    "The posteriors overlap too little for an estimate, so the distances are NaN. Hellinger's is "
    "close to 1. Store more `draws`, or compare closer problems.",
)


def _check_comparable(problems: Sequence[InverseProblem]) -> None:
    first = InverseProblem.require(problems[0], "A distance").prior
    white = generator(0, Purpose.PROBE).standard_normal((CHECKED_DRAWS, first.size))
    shapes = [(name, each.shape) for name, each in problems[0].parameters.variables.items()]
    for problem in problems:
        prior = InverseProblem.require(problem, "A distance").prior
        if problem.model.stochastic:
            raise InputError(
                "A distance needs likelihoods, which a stochastic model does not give."
            )
        if (
            prior.size != first.size
            or [(name, each.shape) for name, each in problem.parameters.variables.items()] != shapes
            or not same(first.transform(white), prior.transform(white), 1e-10)
        ):
            raise InputError(
                "The problems have different priors, and a distance needs one. To compare "
                "resolutions, keep the finer prior and truncate only the solver."
            )


@np.errstate(all="ignore")
def _stored_misfits(
    problem: InverseProblem, result: xr.DataTree, draws: Draws, name: str
) -> Array | None:
    if "sample_stats" not in result.children:
        return None
    stored = np.asarray(result["sample_stats"]["misfit"])[:, draws.thinning].T.ravel()
    again = Misfits([problem])(draws.read(0, CHECKED_DRAWS))[:, 0]
    if not np.allclose(again, stored[:CHECKED_DRAWS], rtol=1e-9, atol=1e-6):
        raise InputError(
            f"Result {name} is not of problem {name}: its misfit at a stored draw was "
            f"{stored[0]:.10g}, and is now {again[0]:.10g}."
        )
    # Rounding by another CPU or batch would pass for a distance, if it were any larger than this.
    return stored if np.allclose(again, stored[:CHECKED_DRAWS], rtol=1e-14, atol=1e-11) else None
