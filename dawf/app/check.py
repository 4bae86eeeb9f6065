"""`dawf check`: does a pipeline work, and what will it cost?"""

import math
import shutil
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import psutil
from dask.system import CPU_COUNT
from rich.filesize import decimal

from dawf.app.costs import Cost, cost, laplace_solves
from dawf.app.pipeline import Pipeline
from dawf.core.arrays import Array
from dawf.core.errors import InputError, ModelError
from dawf.core.model import Model, Solves
from dawf.core.protocols import Plan
from dawf.methods.kalman.methods import ESMDA
from dawf.methods.mcmc.methods import SMC, Sampler
from dawf.methods.variational.optimum import STARTS
from dawf.problem.filtering import FilteringProblem
from dawf.problem.inverse import InverseProblem
from dawf.runner.job import STATE_COPIES
from dawf.studies.sweep import Sweep

SLOW_SECONDS = 10  # a quicker first solve may be mostly compilation, so it is repeated
PATIENCE_SECONDS = 1
FEWEST_MEMBERS = 20
TOO_MUCH = "too much"
STEP_SECONDS, RUN_SECONDS = 1e-4, 0.02  # dawf's own share


class Stopwatch:
    """Takes the place of a model's `solve`. Once a slow model is timed, its answer is replayed."""

    def __init__(self, model: Model) -> None:
        self.model, self.real = model, model.solve
        self.times: list[float] = []
        self.last: tuple[Array, Any, tuple[Any, ...], Solves] | None = None
        vars(model)["solve"] = self

    @property
    def satisfied(self) -> bool:
        return sum(self.times) > (SLOW_SECONDS if len(self.times) == 1 else PATIENCE_SECONDS)

    def __call__(self, inputs: Array, generators: Any, *args: Any) -> Solves:
        if self.last and self.satisfied:
            vars(self.model)["check_batching"] = lambda *_: None
            return Solves.join([self.last[-1]] * len(inputs))
        began = time.perf_counter()
        solves = self.real(inputs, generators, *args)
        if len(inputs) == 1 and not solves.errors and np.isfinite(solves.output).any():
            self.times.append(time.perf_counter() - began)
            self.last = inputs, generators, args, solves
        elif not self.last and solves.errors and time.perf_counter() - began > SLOW_SECONDS:
            raise ModelError(
                f"`{self.model.role}` failed:\n\n{solves.errors[min(solves.errors)].report}"
            )
        return solves

    def seconds(self, together: int) -> float:
        """For one solve, among `together` that a batched model may take at once."""
        if not self.last:
            return 0.0
        inputs, generators, args, _ = self.last
        count, single = min(together, self.model.batch_size or 1), min(self.times)
        if count * single > PATIENCE_SECONDS:
            return single
        batch, best = inputs.repeat(count, axis=0), single
        for _ in range(5 if count * single < PATIENCE_SECONDS / 10 else 1):
            began = time.perf_counter()
            self.real(batch, generators, *args)
            best = min(best, (time.perf_counter() - began) / count)
        return best


def check(name: str, overrides: Sequence[str], workers: int | None, hours: float) -> Iterator[str]:
    """The lines of the report. Any fault is raised as it would be by a run."""
    pipeline = Pipeline.load(name, overrides)
    case, runs = pipeline.first, pipeline.runs
    problem, method = case.problem(pipeline.seed), case.method
    if not isinstance(problem, InverseProblem | FilteringProblem):
        if not isinstance(pipeline.method, Sweep):
            raise InputError(f"The pipeline must make a problem, not a {type(problem).__name__}.")
        yield _line("Verdict", f"It loads. The cost of its {runs:,} points is up to its `measure`.")
        return
    yield from _describe(problem)
    if isinstance(problem, InverseProblem):
        watches = [Stopwatch(problem.model)]
    else:
        watches = [Stopwatch(problem.dynamics.advance)]
        watches += [Stopwatch(problem.dynamics.observe)] * (problem.observations.table is None)
    plan = method.plan(problem, pipeline.seed)
    if not (needs := cost(method, problem, plan)):
        yield _line("Verdict", "It works. The cost of this method is not known.")
        return
    sampler = isinstance(method, Sampler)
    together = method.temperatures if sampler else needs.workers
    seconds = sum(watch.seconds(together) for watch in watches)
    if getattr(method, "gradients", False) or "starts" in plan.settings:
        seconds *= 3  # with its adjoint
    yield _line("One solve", duration(seconds))
    yield _line(
        "Method",
        type(method).__name__ + f", in a sweep of {runs:,} runs like the first" * (runs > 1),
    )

    batch = min(together, watches[0].model.batch_size or 1)
    usable, available = runs * math.ceil(needs.workers / batch), workers or CPU_COUNT
    own = 0 if plan.open_ended else plan.steps * (method.chains if sampler else 1) * STEP_SECONDS
    work = runs * (needs.solves * seconds + own + RUN_SECONDS)
    yield _line(
        "Solves",
        f"{'very roughly' if needs.rough or runs > 1 else 'about'} {runs * needs.solves:,}",
    )
    yield _line("Workers", f"up to {usable:,} can be kept busy")
    counts = sorted({min(usable, available), usable if work > 600 else 1} - {1}) or [1]
    yield _line("Time", ", ".join(f"{duration(work / n)} on {n:,} worker(s)" for n in counts))
    room = list(_room(plan, runs))
    yield from room
    if not plan.probe.repeats:
        yield _line("Note", "The model gave two answers for one input, so no run can be repeated.")
    if work / min(usable, available) <= 3600 * hours:
        yield _line(
            "Verdict",
            "It works, but needs more room."
            if any(TOO_MUCH in each for each in room)
            else "Ready to run.",
        )
        return
    yield _line("Verdict", f"It works, but will take more than {hours:g} hours.")
    for advice in _alternatives(problem, method, needs, work, usable, available, 3600 * hours):
        yield _line("Instead", advice)


def duration(seconds: float) -> str:
    units = {"years": 31_557_600, "days": 86_400, "h": 3600, "min": 60, "s": 1, "ms": 1e-3}
    unit = next(
        (name for name, size in units.items() if seconds >= (size if name == "s" else 2 * size)),
        "ms",
    )
    return f"{float(f'{seconds / units[unit]:.2g}'):,g} {unit}"


def _line(label: str, text: str) -> str:
    return f"{label + ':':<12}{text}"


def _describe(problem: InverseProblem | FilteringProblem) -> Iterator[str]:
    inverse = isinstance(problem, InverseProblem)
    layout = problem.parameters if isinstance(problem, InverseProblem) else problem.space.layout
    listed = [f"{name} {each.shape or ''}".strip() for name, each in layout.variables.items()]
    yield _line("Unknowns" if inverse else "State", f"{layout.size:,}: {', '.join(listed)}")
    if isinstance(problem, FilteringProblem):
        clock, values = problem.clock, problem.observations.values
        first, last = map(clock.text, problem.times[[0, -1]])
        span = f"at {len(problem.times):,} times from {first} to {last}"
        yield _line("Data", f"{_count(values)}, {span}")
        yield _line(
            "Start", clock.text(problem.start) + f"; t0 and t1 are {clock}" * bool(str(clock))
        )
    elif problem.data is not None:
        data = problem.constants["observed_data"]["data"]
        named = {"variable": ", ".join(map(str, data.indexes.get("variable", [])[:20]))}
        shape = " by ".join(
            f"{n:,} ({named.get(str(dim)) or dim})" for dim, n in data.sizes.items()
        )
        yield _line("Data", f"{_count(problem.data)}, laid out as {shape or 'one number'}")


def _count(values: Array) -> str:
    missing = np.count_nonzero(np.isnan(values))
    return f"{values.size - missing:,} values" + f" and {missing:,} missing" * bool(missing)


def _room(plan: Plan, runs: int) -> Iterator[str]:
    state = plan.memory * (2 if plan.resident else STATE_COPIES)
    records = sum(each.row_bytes * each.length for each in plan.series.values())
    memory = _amount(state + records * (runs > 1), psutil.virtual_memory().available)
    yield _line("Memory", memory + " for each run" * (runs > 1) + ", beside the model's own")
    if runs == 1:  # a sweep's runs have no stores
        yield _line("Disk", _amount(records + 3 * plan.memory, shutil.disk_usage(".").free))


def _amount(needed: int, free: int) -> str:
    if needed > free:
        return f"{decimal(needed)} ({TOO_MUCH} for the {decimal(free)} that is free here)"
    return decimal(needed)


def _alternatives(
    problem: Any, method: Any, needs: Cost, work: float, usable: int, available: int, limit: float
) -> Iterator[str]:
    """`work` is the seconds on one worker, and `limit` the seconds that are affordable."""
    seconds, wanted = work / needs.solves, math.ceil(work / limit)
    yield f"{available:,} worker(s) can do {int(limit * available / seconds):,} solves by then."
    if wanted <= usable:
        yield f"Use {wanted:,} workers: see `dawf submit`."
    if not isinstance(method, Sampler | SMC):
        if (
            "members" in vars(method)
            and (members := int(needs.workers * limit * available / work)) > 1
        ):
            yield f"Use {members:,} members, with a localisation if the state is large."
        return
    rounds = len(ESMDA().weights()) + 1
    if problem.noise is not None:
        members = min(ESMDA().members, int(limit / seconds / rounds) * available)
        known = " It needs a known noise level." * bool(problem.noise.sd_name)
        count = members if members >= FEWEST_MEMBERS else FEWEST_MEMBERS
        pool = available if members >= FEWEST_MEMBERS else FEWEST_MEMBERS
        yield (
            f"ESMDA approximates the posterior in {rounds * count:,} solves, or "
            f"{duration(rounds * math.ceil(count / pool) * seconds)} on {pool:,} worker(s): "
            f"`--set method.name=ESMDA --set method.members={count}`.{known}"
        )
    solves = laplace_solves(problem)
    if solves * seconds / min(available, STARTS) <= limit:
        first = "" if problem.derivatives else "With the model's derivatives, "
        yield f"{first}MAP gives a Gaussian approximation in roughly {solves:,} gradients."
    if isinstance(method, Sampler) and wanted > usable:
        yield f"SMC can keep {SMC().particles:,} workers busy, and chains only {usable:,}."
    if not problem.surrogate:
        yield "A cheap `surrogate` model screens the proposals, and the result stays exact."
