"""What the runner, the methods, the backends and the store know of one another."""

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol, TypeVar, runtime_checkable

import numpy as np
import xarray as xr

from dawf.core.arrays import Array
from dawf.core.variables import Layout, plain_labels

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")

State = MutableMapping[str, Array]
"""All that a run needs to carry on, as plain arrays."""

Pieces = Iterator[tuple[int, Array]]
"""Rows too large to hold at once: where each piece begins along its second axis, and the piece."""

Records = Mapping[str, Array | Pieces]
"""New rows, by "group/variable"."""

Tables = dict[str, xr.Dataset]
"""Whole groups of the result, by name."""


@dataclass
class Block:
    """A part of a run's state that stays on its worker."""

    number: int
    data: dict[str, Any] = field(default_factory=dict)
    outbox: dict[int, Any] = field(default_factory=dict)
    """Pieces for other blocks, by their numbers."""
    inbox: dict[int, Any] = field(default_factory=dict)


class Blocks(Protocol):
    def apply(
        self, task: Callable[..., Result], numbers: Iterable[int], *args: Any
    ) -> list[Result]:
        """`task(shared, block, *args)` on those blocks, with the results in order."""

    def exchange(self) -> None:
        """Move every outbox's pieces to the inboxes, where they are listed by sender."""


class Backend(ABC):
    """Somewhere to run tasks. No result may depend on which."""

    in_process = False

    @property
    @abstractmethod
    def workers(self) -> int: ...

    @abstractmethod
    def stream(
        self, task: Callable[[Shared, Item], Result], shared: Shared, items: Iterable[Item]
    ) -> Iterator[tuple[int, Result]]:
        """The index and `task(shared, item)` of each item, as workers finish them.

        `shared` is sent to a worker only once.
        """

    def map(
        self, task: Callable[[Shared, Item], Result], shared: Shared, items: Iterable[Item]
    ) -> list[Result]:
        """The same results, in order."""
        results = dict(self.stream(task, shared, items))
        return [results[index] for index in range(len(results))]

    @abstractmethod
    def hold(self, shared: Any, here: bool = False) -> Blocks:
        """Blocks that stay on the workers or, with `here`, in this process."""

    def outgrown(self) -> bool:
        """Whether so many workers have joined that the blocks should be dealt out anew."""
        return False

    @abstractmethod
    def release(self) -> None:
        """Let the workers forget all that they were sent."""


class Stage(NamedTuple):
    name: str
    steps: int


class Series(NamedTuple):
    """A group of the result that grows along one dimension."""

    template: xr.Dataset
    """Its variables and labels, with length 0 along `dim`."""
    dim: str
    length: int

    @classmethod
    def of_draws(cls, layout: Layout, chains: int, draws: int) -> "Series":
        template = layout.dataset(np.empty((chains, 0, layout.size)), ("chain", "draw"))
        return cls(
            template.assign_coords(chain=np.arange(chains), draw=np.arange(0)), "draw", draws
        )

    @staticmethod
    def draw_records(layout: Layout, values: Array, first: int) -> dict[str, Array]:
        """For the group `posterior`, from flat values (chain, draw, size)."""
        rows = layout.split(values) | {"draw": first + np.arange(values.shape[1])}
        return {f"posterior/{name}": each for name, each in rows.items()}

    @property
    def row_bytes(self) -> int:
        return sum(self.bytes_per_row(name) for name in self.growing)

    @property
    def growing(self) -> list[str]:
        return [
            str(name) for name, each in self.template.variables.items() if self.dim in each.dims
        ]

    def shape(self, name: str, length: int) -> tuple[int, ...]:
        sizes = self.template.variables[name].sizes
        return tuple(length if dim == self.dim else size for dim, size in sizes.items())

    def bytes_per_row(self, name: str) -> int:
        return self.template.variables[name].dtype.itemsize * math.prod(self.shape(name, 1))

    def write(self, arrays: Mapping[str, Any], start: int, group: str, records: Records) -> int:
        """Put this group's new rows into `arrays`, from `start` on. Returns the new length."""
        stop = start
        for name, array in arrays.items():
            axis = self.template.variables[name].get_axis_num(self.dim)
            rows = records.get(f"{group}/{name}", iter(()))
            for first, piece in rows if isinstance(rows, Iterator) else [(None, rows)]:
                if piece.shape[axis]:
                    stop = start + piece.shape[axis]
                    index = (*[slice(None)] * axis, slice(start, stop))
                    part = () if first is None else (slice(first, first + piece.shape[1]),)
                    array[index + part] = piece
        return stop


@dataclass
class Verdict:
    """What a finished run says of itself."""

    tables: Tables = field(default_factory=dict)
    summary: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    reproducible: bool = True

    def note_repeatability(self, repeats: bool, timed_out: int) -> None:
        self.reproducible = repeats and not timed_out
        if not repeats:
            self.warnings.append(
                "The model gave two answers for one input, so this run cannot be reproduced. If "
                "it is stochastic, give it an `rng` argument and draw from that."
            )
        if timed_out:
            self.warnings.append(
                f"{timed_out:,} solves hit their time limit, so this run cannot be reproduced. If "
                "they were only slow, raise the limit."
            )


class Plan(ABC):
    """One method applied to one problem: a sequence of steps that can stop and carry on anywhere.

    The runner cuts the steps into rounds by the clock, so nothing may depend on where it cuts.
    """

    settings: dict[str, Any]
    """The method's fields, with every default resolved."""
    extensible: tuple[str, ...] = ()
    """The settings that only say where to stop."""
    stages: list[Stage]
    series: Mapping[str, Series] = MappingProxyType({})
    constants: Mapping[str, xr.Dataset] = MappingProxyType({})
    """Groups that are known from the start."""
    memory = 0
    """Roughly the bytes of one state."""
    tasks = sys.maxsize
    """How many workers can be kept busy. With 0, this process alone would be quicker."""
    open_ended = False
    """Whether the number of steps is only a distant limit, and says nothing of the time left."""
    resident = False
    """Whether the state lives on the workers, to be changed in place and fetched on demand."""

    @property
    def steps(self) -> int:
        return sum(stage.steps for stage in self.stages)

    def labels(self) -> State:
        """The dimensions and coordinates of the series, which a resumed run must keep."""
        labels = {}
        for group, (template, *_) in self.series.items():
            variables = template.variables
            labels[group] = np.array(
                sorted(f"{name} {each.dims}" for name, each in variables.items())
            )
            for name in template.coords:
                labels[f"{group}/{name}"] = plain_labels(variables[name].values)
        return labels

    @abstractmethod
    def fingerprint(self) -> State:
        """Arrays that change when the problem does, by the name of the part that they show."""

    @abstractmethod
    def differences(self, fingerprint: Mapping[str, Array], state: State) -> list[str]:
        """The parts of the problem that are not what they were in a stored run."""

    @abstractmethod
    def start(self, backend: Backend) -> State: ...

    def resume(self, state: State, backend: Backend) -> State:
        """Take up a committed state, whose arrays are read as they are asked for."""
        return dict(state)

    @abstractmethod
    def advance(
        self, state: State, start: int, stop: int, backend: Backend
    ) -> tuple[State, Records]:
        """Take the steps from `start` up to `stop`. Only a resident `state` is changed."""

    def reached(self, state: State, result: Callable[[], Tables]) -> bool:
        """Whether to stop here, before the last step. It is asked at the end of each stage."""
        return False

    def longest_round(self, size: int) -> int:
        """How many steps give about `size` bytes of records."""
        return size

    def tables(self, state: State) -> Tables:
        """The groups that sum up the run so far."""
        return {}

    def health(self, state: State) -> dict[str, Any]:
        """A few numbers for a glance at a running job. One of them is `solves`."""
        return {"solves": int(state["solves"])}

    def review(self, tables: Tables) -> list[str]:
        """The problem's own warnings about the finished tables."""
        return []

    @abstractmethod
    def conclude(
        self, result: Tables, state: State, backend: Backend, append: Callable[[Records], None]
    ) -> Verdict:
        """Judge the run. Closing rows go to `append`; they are dropped if the run is extended.

        `state` is committed already, and may be used up.
        """


@runtime_checkable
class Method(Protocol):
    def plan(self, problem: Any, seed: int) -> Plan:
        """Check that the two fit together, at the cost of a few solves at most."""
