"""The one verb: check everything, then start or resume the loop."""

import os
import sys
import warnings
from contextlib import ExitStack
from typing import Any

import xarray as xr

from dawf.backends.choice import check_backend, start_backend
from dawf.core.errors import DawfWarning, InputError, Stopped
from dawf.core.memory import require_memory, reuse_freed_memory
from dawf.core.model import OUT_OF_RESOURCES
from dawf.core.protocols import Method, Plan, State
from dawf.core.settings import Natural, validated
from dawf.core.threads import one_thread
from dawf.runner.identity import continue_run, describe_run
from dawf.runner.loop import Loop, Writer
from dawf.runner.progress import Display
from dawf.runner.signals import Signals
from dawf.store import reader
from dawf.store.checkpoint import read_state
from dawf.store.journal import Commit, Journal
from dawf.store.location import check_location, claimed, require_disk
from dawf.store.memory import MemoryWriter

STATE_COPIES = 6  # on the workers, in transit, and being committed


def run(
    problem: Any,
    method: Method,
    *,
    seed: int = 0,
    store: str | os.PathLike[str] | None = None,
    backend: Any = None,
    workers: int | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    pipeline: dict[str, Any] | None = None,
) -> xr.DataTree:
    """Apply `method` to `problem`. The result is the same, bit for bit, on every backend.

    With a `store`, results stream to Zarr and come back lazily. If the store holds this same run,
    it is resumed or extended. `backend` is None (this process), "dask" (a local cluster of
    `workers`), or a Dask Client. `quiet` hides the progress and the summary, never the warnings.
    `pipeline` is a record of the pipeline that made the problem, kept with the result.
    """
    if isinstance(method, type) or not isinstance(method, Method):
        raise InputError(f"`method` must be a method such as dawf.PCN(), not {method!r}.")
    seed = validated(seed, Natural, "seed")
    check_backend(backend, workers)
    journal = None if store is None else check_location(store)

    reuse_freed_memory()
    with one_thread(), ExitStack() as stack:
        plan = method.plan(problem, seed)
        attrs = describe_run(plan, seed, pipeline)
        last, state = None, None
        if journal and journal.record.exists():
            stack.enter_context(claimed(journal))
            if not overwrite:
                last = journal.read()
                state = read_state(journal.checkpoint(last.slot))
                attrs = continue_run(journal, last, state, plan, attrs)
            _check_room(plan, journal, last)
        else:
            _check_room(plan, journal, last)
            if journal:
                stack.enter_context(claimed(journal))

        if journal and last and last.finished and last.step == plan.steps:
            result = reader.open(journal.store)
        else:
            commit = Commit(attrs, list(plan.stages))
            if last:
                commit = Commit(attrs, list(plan.stages), last.step, seconds=last.seconds)
            result = _carry_out(plan, commit, state, journal, last, backend, workers, quiet)

    if not quiet:
        print(*result.attrs["summary"], sep="\n", file=sys.stderr)
    for message in result.attrs["warnings"]:
        warnings.warn(message, DawfWarning, stacklevel=2)
    return result


def _carry_out(
    plan: Plan,
    commit: Commit,
    state: State | None,
    journal: Journal | None,
    last: Commit | None,
    backend: Any,
    workers: int | None,
    quiet: bool,
) -> xr.DataTree:
    signals = Signals()
    resumable = (
        f" Run it again to carry on from the last commit in {journal.store}." if journal else ""
    )
    try:
        with Display(plan.stages, commit.step, quiet) as display:
            with start_backend(backend, workers, plan.tasks) as place, signals.listening():
                if state is None:
                    with signals.interruptible():
                        state = plan.start(place)
                loop = Loop(plan, _writer(plan, journal, last), commit, state)
                loop.run(place, signals, display)
            loop.finish()
    except Stopped as stop:
        raise Stopped(f"{stop}{resumable}") from stop.__cause__
    except OSError as error:
        if error.errno not in OUT_OF_RESOURCES:
            raise
        raise Stopped(f"Stopped: {error.strerror}.{resumable}") from error
    return loop.writer.result()


def _writer(plan: Plan, journal: Journal | None, last: Commit | None) -> Writer:
    if journal is None:
        return MemoryWriter(plan)
    from dawf.store.writer import StoreWriter

    return StoreWriter(journal, plan, last)


def _check_room(plan: Plan, journal: Journal | None, last: Commit | None) -> None:
    records = sum(
        series.row_bytes * (series.length - (last.lengths[group][1] if last else 0))
        for group, series in plan.series.items()
    )
    require_memory(STATE_COPIES * plan.memory, "The state of this run", "Make the run smaller.")
    if journal:
        require_disk(journal, records + 3 * plan.memory)
    else:
        remedy = "Give it a `store`, or keep less (fewer `draws`, with a larger `thin`)."
        require_memory(records + STATE_COPIES * plan.memory, "The result of this run", remedy)
