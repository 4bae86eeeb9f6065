"""A few solves before a run: does the model work, what does it return, and is it the same one?"""

import inspect
import time
from collections.abc import Mapping

import numpy as np
import xarray as xr

from dawf.core.arrays import Array, same
from dawf.core.errors import InputError, ModelError
from dawf.core.model import Failure
from dawf.core.protocols import State
from dawf.core.randomness import Purpose, generator
from dawf.core.variables import Layout, Variable
from dawf.problem.inverse import Evaluation, InverseProblem

MAX_STORED_DERIVED = 1000  # values; of a larger derived output only the moments are kept
WANTED = 3
MAX_TRIES = 200
MAX_MALFORMED = 4


class Probe:
    """The problem at the first few prior draws where it has a likelihood."""

    def __init__(self, problem: InverseProblem, seed: int) -> None:
        self.problem, self.seed, self.solves = problem, seed, 0
        self.found: dict[int, Evaluation] = {}
        error = None
        for attempt in range(MAX_TRIES):
            evaluation = self._evaluate(attempt)
            error = error or evaluation.errors.get(0)
            if np.isfinite(evaluation.misfit[0]):
                self.found[attempt] = evaluation
            if error and error.refusal and not self.found and attempt == MAX_MALFORMED:
                raise error.refusal
            if len(self.found) == WANTED:
                break
        if not self.found:
            raise ModelError(fails_everywhere(problem, error, MAX_TRIES))

        attempt, first = next(iter(self.found.items()))
        self.first_point = self._draw(attempt)[0]
        began = time.perf_counter()
        self.repeats = np.array_equal(self._evaluate(attempt).output, first.output, equal_nan=True)
        self.seconds = time.perf_counter() - began
        if self.repeats:
            with np.errstate(all="ignore"):
                problem.model.check_batching(
                    np.vstack([each.parameters for each in self.found.values()])
                )
        outputs = {name: Variable(values.shape[1:]) for name, values in first.derived.items()}
        derived, parameters = problem.labels.apply(outputs).variables, problem.parameters.variables
        small = {name: each for name, each in derived.items() if each.size <= MAX_STORED_DERIVED}
        self.derived = Layout(small | derived)
        self.values = Layout(parameters | small | derived)
        """A member's parameters and derived outputs. The first are `stored` whole."""
        self.stored = Layout(parameters | small)
        self._check_names()
        self._check_all_are_read(first.parameters[0])

    @property
    def misfit_spread(self) -> float:
        """Roughly how much the log-likelihood varies over the prior."""
        return float(np.ptp([each.misfit[0] for each in self.found.values()]))

    def fingerprint(self) -> State:
        problem, found = self.problem, list(self.found.values())
        rng = generator(self.seed, Purpose.PROBE)
        drawn = problem.prior.transform(rng.standard_normal((WANTED, problem.prior.size)))
        parts = {
            "the parameters' names": np.array(list(problem.parameters.variables)),
            "the prior": drawn,
            "the derived outputs": np.array(
                [f"{name} {each.shape}" for name, each in self.derived.variables.items()], str
            ),
            "the model": np.array([self._flatten(each) for each in found]),
        }
        if problem.data is not None and (noise := problem.noise):
            spread = noise.sd if noise.cov is None else rng.standard_normal(noise.size) @ noise.cov
            parts["the data"] = problem.data[None]
            parts["the noise"] = np.concatenate([noise.mean.ravel(), spread.ravel()])[None]
            parts["the noise level's name"] = np.array(noise.sd_name or "")
        return parts

    def differences(self, stored: Mapping[str, Array], current: Mapping[str, Array]) -> list[str]:
        changed = [
            name
            for name in {**stored, **current}
            if name not in stored or name not in current or not same(stored[name], current[name])
        ]
        # Another prior gives the model other inputs.
        comparable = self.repeats and "the prior" not in changed
        return [
            name for name in changed if comparable or name not in ("the model", "the surrogate")
        ]

    def labelled(self, white: Array) -> xr.Dataset:
        """The parameters and the derived outputs at one point."""
        found = self.problem.evaluate(white, generator(self.seed, Purpose.PROBE))
        outputs = [found.derived[name] for name in self.derived.variables]
        return self.values.dataset(np.concatenate([found.parameters, *outputs], axis=None))

    def _flatten(self, evaluation: Evaluation) -> Array:
        return np.concatenate([evaluation.output, *evaluation.derived.values()], axis=None)

    def _draw(self, attempt: int) -> tuple[Array, np.random.Generator]:
        rng = generator(self.seed, Purpose.PROBE, 1, attempt)
        return rng.standard_normal((1, self.problem.prior.size)), rng

    def _evaluate(self, attempt: int) -> Evaluation:
        self.solves += 1
        with np.errstate(all="ignore"):
            evaluation = self.problem.evaluate(*self._draw(attempt))
        if not np.isfinite(evaluation.parameters).all():
            raise InputError("The prior is not finite: a draw from it overflows. Narrow it.")
        return evaluation

    def _check_names(self) -> None:
        parameters = self.problem.parameters.variables
        if twice := parameters.keys() & self.derived.variables.keys():
            raise InputError(f"{twice.pop()!r} names both a parameter and a derived output.")
        self.values.empty(("chain", "draw"))  # refuses dimensions that clash
        observed = self.problem.model.result or Variable(())
        self.problem.labels.check_used({"data": observed, **self.values.variables})

    def _check_all_are_read(self, parameters: Array) -> None:
        """A program that never gets a parameter would hand back its prior as the posterior."""
        problem = self.problem
        if not hasattr(program := inspect.unwrap(problem.model.function), "reads"):
            return
        given = problem.prior.unpack(parameters)
        for name in given if isinstance(given, Mapping) else ["u"]:
            if not program.reads(name) and name != getattr(problem.noise, "sd_name", None):
                raise InputError(
                    f"The parameter {name!r} never reaches the program. Write {{{{ {name} }}}} in "
                    "a template or an argument, or name it in `arrays`."
                )


def fails_everywhere(problem: InverseProblem, error: Failure | None, tries: int) -> str:
    opening = f"`{problem.model.role}` gave no likelihood at any of {tries} draws from the prior."
    if error is None:
        return f"{opening} It is minus infinity at each. Put hard constraints in the prior."
    return f"{opening} The first failure:\n\n{error.report}"
