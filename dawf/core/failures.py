"""The first few failed solves of a run, with their inputs, kept in its state."""

from collections.abc import Callable, Sequence

import numpy as np
import xarray as xr

from dawf.core.arrays import Array
from dawf.core.model import MESSAGE_LENGTH
from dawf.core.protocols import State, Tables

KEPT = 10


def empty_log(input_size: int) -> State:
    return {
        "failure_step": np.zeros(0, int),
        "failure_source": np.zeros(0, int),
        "failure_message": np.zeros(0, f"U{MESSAGE_LENGTH}"),
        "failure_input": np.zeros((0, input_size)),
    }


def note(log: State, step: int, source: int, message: str, given: Array) -> None:
    """`source` is the chain or the member."""
    entry = {"step": step, "source": source, "message": message, "input": given}
    for name, value in entry.items():
        log[f"failure_{name}"] = np.concatenate([log[f"failure_{name}"], [value]])


def failure_tables(
    logs: Sequence[State], source: str, label: Callable[[Array, tuple[str]], xr.Dataset]
) -> Tables:
    """`label` turns the flat inputs into a Dataset along `failure`."""
    columns = {
        name: np.concatenate([log[f"failure_{name}"] for log in logs])
        for name in ("source", "step", "message", "input")
    }
    inputs = columns.pop("input")
    if not len(inputs):
        return {}
    table = xr.Dataset({name: ("failure", column) for name, column in columns.items()})
    return {"failures": table.rename(source=source)} | (
        {"failed_inputs": label(inputs, ("failure",))} if inputs.size else {}
    )
