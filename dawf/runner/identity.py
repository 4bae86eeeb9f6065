"""What a run is, so that it is never mixed with another."""

import functools
import json
import platform
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

from threadpoolctl import threadpool_info

from dawf.core.arrays import same
from dawf.core.errors import InputError
from dawf.core.protocols import Plan
from dawf.store.checkpoint import StoredArrays, read_state
from dawf.store.journal import FORMAT, Commit, Journal

LIBRARIES = ("dawf", "numpy", "scipy", "numba", "pyfftw", "zarr", "xarray")


def describe_run(plan: Plan, seed: int, pipeline: dict[str, Any] | None) -> dict[str, Any]:
    """The attributes of the result, as they will be after a trip through JSON."""
    attrs = {"dawf_format": FORMAT, "method": plan.settings, "seed": seed}
    attrs |= {"pipeline": pipeline} if pipeline else {}
    return json.loads(json.dumps(attrs | {"environments": [_environment()]}, default=str))


def continue_run(
    journal: Journal, last: Commit, plan: Plan, attrs: dict[str, Any]
) -> dict[str, Any]:
    """The attributes with which a stored run carries on. Any real difference is refused."""
    stored = last.attrs
    changes = _changes("", {"seed": stored["seed"]}, {"seed": attrs["seed"]})
    for change in _changes("method.", stored["method"], attrs["method"]).items():
        if change[0].removeprefix("method.") not in plan.extensible or plan.steps < last.step:
            changes.update([change])
    for table in ("problem", "method") if "pipeline" in stored and "pipeline" in attrs else ():
        old, new = (each["pipeline"].get(table, {}) for each in (stored, attrs))
        changes |= _changes(f"{table}.", old, new)
    reasons = [f"{name} was {old!r} and is now {new!r}" for name, (old, new) in changes.items()]
    if not reasons:
        state = read_state(journal.checkpoint(last.slot))
        parts = plan.differences(StoredArrays(journal.fingerprint, "problem/"), state)
        labels = StoredArrays(journal.fingerprint, "labels/")
        if any(n in labels and not same(labels[n], now) for n, now in plan.labels().items()):
            parts = parts or ["the dimensions or coordinates"]
        reasons = [f"{' and '.join(parts)} changed"] if parts else []
    if reasons:
        raise InputError(
            f"{journal.store} holds another run: {'; '.join(reasons)}. Choose another path, or "
            "replace it with overwrite=True or --overwrite."
        )
    added = [each for each in attrs["environments"] if each not in stored["environments"]]
    kept = {name: stored[name] for name in ("pipeline",) if name in stored}
    return kept | attrs | {"environments": stored["environments"] + added}


def _changes(prefix: str, old: dict[str, Any], new: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
    pairs = {f"{prefix}{name}": (old.get(name), new.get(name)) for name in old | new}
    return {name: pair for name, pair in pairs.items() if repr(pair[0]) != repr(pair[1])}


@functools.cache
def _environment() -> dict[str, str]:
    from llvmlite.binding import get_host_cpu_name

    kernels = {pool.get("architecture", "") for pool in threadpool_info()} - {""}
    return {
        "python": platform.python_version(),
        "cpu": f"{platform.machine()} {get_host_cpu_name()}",
        "blas": " ".join(sorted(kernels)),
    } | {name: version(name) for name in LIBRARIES if find_spec(name)}
