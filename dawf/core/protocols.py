"""What the runner, the methods, the backends and the store know of one another."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeVar, runtime_checkable

import xarray as xr

from dawf.core.arrays import Array

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")

State = dict[str, Array]
"""All that a run needs to carry on, as plain arrays."""

Records = dict[str, Array]
"""New rows, by "group/variable"."""

Tables = dict[str, xr.Dataset]
"""Whole groups of the result, by name."""


class Backend(Protocol):
    """Somewhere to run tasks. No result may depend on which."""

    def map(
        self, task: Callable[[Shared, Item], Result], shared: Shared, items: Iterable[Item]
    ) -> list[Result]:
        """`task(shared, item)` for each item, in order. `shared` is sent to a worker only once."""


class Stage(NamedTuple):
    name: str
    steps: int


class Series(NamedTuple):
    """A group of the result that grows along one dimension."""

    template: xr.Dataset
    """Its variables and labels, with length 0 along `dim`."""
    dim: str
    length: int

    @property
    def row_bytes(self) -> int:
        return sum(self.bytes_per_row(name) for name in self.growing)

    @property
    def growing(self) -> list[str]:
        return [
            str(name) for name, each in self.template.variables.items() if self.dim in each.dims
        ]

    def shape(self, name: str, length: int) -> tuple[int, ...]:
        sizes = self.template[name].sizes
        return tuple(length if dim == self.dim else size for dim, size in sizes.items())

    def bytes_per_row(self, name: str) -> int:
        return self.template[name].dtype.itemsize * math.prod(self.shape(name, 1))

    def write(self, arrays: Mapping[str, Any], start: int, group: str, records: Records) -> int:
        """Put this group's new rows into `arrays`, from `start` on. Returns the new length."""
        stop = start
        for name, array in arrays.items():
            axis = self.template[name].get_axis_num(self.dim)
            if (rows := records.get(f"{group}/{name}")) is not None and rows.shape[axis]:
                stop = start + rows.shape[axis]
                array[(*[slice(None)] * axis, slice(start, stop))] = rows
        return stop


@dataclass
class Verdict:
    """What a finished run says of itself."""

    tables: Tables = field(default_factory=dict)
    summary: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class Plan(ABC):
    """One method applied to one problem: a sequence of steps that can stop and carry on anywhere.

    The runner cuts the steps into rounds by the clock, so nothing may depend on where it cuts.
    """

    settings: dict[str, Any]
    """The method's fields, with every default resolved."""
    extensible: tuple[str, ...] = ()
    """The settings that only say where to stop."""
    stages: list[Stage]
    series: dict[str, Series]
    constants: Tables
    """Groups that are known from the start."""
    memory: int
    """Roughly the bytes of one state."""
    tasks: int
    """How many workers can be kept busy."""

    @property
    def steps(self) -> int:
        return sum(stage.steps for stage in self.stages)

    @abstractmethod
    def fingerprint(self) -> State:
        """Arrays that change when the problem does, by the name of the part that they show."""

    @abstractmethod
    def differences(self, fingerprint: Mapping[str, Array], state: State) -> list[str]:
        """The parts of the problem that are not what they were in a stored run."""

    @abstractmethod
    def start(self, backend: Backend) -> State: ...

    @abstractmethod
    def advance(
        self, state: State, start: int, stop: int, backend: Backend
    ) -> tuple[State, Records]:
        """Take the steps from `start` up to `stop`, leaving `state` as it is."""

    @abstractmethod
    def longest_round(self, size: int) -> int:
        """How many steps give about `size` bytes of records."""

    @abstractmethod
    def tables(self, state: State) -> Tables:
        """The groups that sum up the run so far."""

    @abstractmethod
    def health(self, state: State) -> dict[str, Any]:
        """A few numbers for a glance at a running job. One of them is `solves`."""

    @abstractmethod
    def assess(self, result: Tables, state: State) -> Verdict: ...


@runtime_checkable
class Method(Protocol):
    def plan(self, problem: Any, seed: int) -> Plan:
        """Check that the two fit together, at the cost of a few solves at most."""
