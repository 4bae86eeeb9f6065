"""A few solves before a filter runs: do its functions work, and are they the same ones?"""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from dawf.core.arrays import Array, same
from dawf.core.errors import InputError, ModelError
from dawf.core.model import Failure, Model
from dawf.core.protocols import State
from dawf.core.randomness import Purpose, generator
from dawf.problem.filtering import FilteringProblem
from dawf.problem.priors.base import Prior
from dawf.problem.probe import MAX_MALFORMED

MAX_TRIES = 20
SKETCH = 4096
LATER = "the model at step "
MAX_BATCH_CHECKED = 10**5  # values in a state


class FilterProbe:
    def __init__(self, problem: Any, seed: int, method: str) -> None:
        if not isinstance(problem, FilteringProblem):
            raise InputError(
                f"{method} needs a FilteringProblem, not {type(problem).__name__}. In a "
                "pipeline file, that has [initial] in place of [prior]."
            )
        self.problem, self.seed, self.repeats = problem, seed, True
        self.seconds = {"advance": 1e-6, "observe": 1e-6}
        self._later: dict[int, Array] = {}
        self._parts = {"the initial state": _sketch(self._member(0))}
        dynamics, observations = problem.dynamics, problem.observations

        if (cycle := int(problem.times[0] == problem.start)) < len(problem.times):
            interval = problem.interval(cycle)
            self._parts["the model"] = self._try(dynamics.advance, interval, slice(None))
            noise = dynamics.noise_between(*interval)
            self._parts["the model noise"] = np.zeros(0)
            if noise:
                white = self._rng(0).standard_normal((1, dynamics.noise_size(noise)))
                quiet = self._member(0)
                self._parts["the model noise"] = _sketch(
                    dynamics.add_noise(quiet, noise, white) - quiet
                )
        if (present := ~np.isnan(observations.values)).any():
            seen = observations.at(
                int(np.searchsorted(observations.offsets, present.argmax(), "right")) - 1
            )
            self._parts["`observe`"] = self._try(dynamics.observe, seen.arguments, seen.present)

    def fingerprint(self) -> State:
        problem, observations = self.problem, self.problem.observations
        fixed = {
            "the start": [repr(each) for each in (problem.start, float(problem.times[0]))],
            "the calendar": [str(problem.clock)],
            "the initial ensemble": [] if problem.signature is None else problem.signature,
            "the variables": [f"{n} {v.shape}" for n, v in problem.space.layout.variables.items()],
            "the bounds": [] if problem.space.bounds is None else problem.space.bounds,
            "the noise's covariance": [] if observations.cov is None else observations.cov,
            "the presence of a truth": [problem.truth is not None],
        }
        parts = {name: np.ravel(each) for name, each in (fixed | self._parts).items()}
        last = len(problem.times) - 1
        later = {f"{LATER}{step}": self._model_at(step) for step in {last // 2, last} - {0}}
        return {**parts, **later, **self._so_far(last + 1)}

    def differences(self, stored: Mapping[str, Array], cycles: int) -> list[str]:
        """Only what the first `cycles` have used must be the same."""
        if cycles > len(self.problem.times):
            return ["the number of times"]
        growing, changed = self._so_far(cycles), []
        current = {**self.fingerprint(), **growing}
        for name in stored:
            if name.startswith(LATER):  # a model may differ only at later times, by its forcing
                step = int(name.removeprefix(LATER))
                if (
                    step < cycles
                    and self.repeats
                    and not same(stored[name][None], self._model_at(step)[None])
                ):
                    changed.append("the model")
            elif name in current and (self.repeats or name not in ("the model", "`observe`")):
                now = current[name]
                before = stored[name][: len(now)] if name in growing else stored[name]
                changed += [name] * (not same(before[None], now[None]))
        return ["the times"] if "the times" in changed else list(dict.fromkeys(changed))

    @np.errstate(all="ignore")
    def _model_at(self, step: int) -> Array:
        if step not in self._later:
            model, interval = self.problem.dynamics.advance, self.problem.interval(step)
            solves = model.solve(self._member(0), lambda _: self._rng(0), *interval)
            self._later[step] = _sketch(solves.output)
        return self._later[step]

    def _so_far(self, cycles: int) -> State:
        truth = self.problem.truth
        parts = self.problem.observations.fingerprint(cycles)
        if truth is None:
            return parts
        return {**parts, "the truth": np.array([np.nansum(row**2) for row in truth[:cycles]])}

    def _member(self, number: int) -> Array:
        initial = self.problem.initial
        if isinstance(initial, Prior):
            return initial.transform(self._rng(number).standard_normal((1, initial.size)))
        number %= initial.count
        return self.problem.space.compress(initial.read(number, number + 1))

    def _rng(self, number: int) -> np.random.Generator:
        return generator(self.seed, Purpose.PROBE, number)

    @np.errstate(all="ignore")
    def _try(self, model: Model, args: tuple[Any, ...], used: Any) -> Array:
        """The output for the first member that the model can solve."""
        failure = None
        for number in range(MAX_TRIES):
            member = self._member(number)
            solves = model.solve(member, lambda _: self._rng(0), *args)
            if np.isfinite(output := solves.output.ravel()[used]).all():
                began = time.perf_counter()
                again = model.solve(member, lambda _: self._rng(0), *args)
                self.seconds[model.role] = time.perf_counter() - began
                self.repeats &= np.array_equal(again.output.ravel()[used], output)
                if self.repeats and self.problem.space.size <= MAX_BATCH_CHECKED:
                    model.check_batching(
                        np.vstack([self._member(number + i) for i in range(3)]), *args
                    )
                return _sketch(output)
            failure = failure or solves.errors.get(0, Failure("It gave NaN or infinity."))
            if failure.refusal and number == MAX_MALFORMED:
                raise failure.refusal
        assert failure
        raise ModelError(
            f"`{model.role}` failed for each of {MAX_TRIES} members:\n\n{failure.report}"
        )


def _sketch(values: Array) -> Array:
    """A long vector as the sums of its stretches."""
    return np.add.reduceat(values.ravel(), np.arange(0, values.size, 1 + values.size // SKETCH))
