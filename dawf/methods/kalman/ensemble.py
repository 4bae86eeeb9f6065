"""An ensemble in blocks: starting it, moving it forward, and fetching it piece by piece."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dawf.core.arrays import Array
from dawf.core.compiled import compiled
from dawf.core.errors import InputError
from dawf.core.model import Failure, Generators, Model
from dawf.core.protocols import Backend, Block, State
from dawf.core.randomness import Purpose, generator
from dawf.core.spread import Spread
from dawf.methods.kalman.blocks import Cuts, by_columns
from dawf.methods.kalman.draws import MemberDraws
from dawf.methods.kalman.localization import Geometry
from dawf.problem.dynamics import Dynamics
from dawf.problem.observations import Observed
from dawf.problem.state_space import keep_within

MAX_KEPT_INPUT = 100_000  # values


class Update(NamedTuple):
    perturbed: bool
    centred: bool
    rotate: bool
    inflation: float
    relaxation: float

    @property
    def widens(self) -> bool:
        return self.inflation != 1 or self.relaxation > 0

    def growth(self, before: Array, after: Array) -> Array | float:
        """The share by which the anomalies grow, given the variances before and after an update."""
        if not self.relaxation:
            return self.inflation - 1
        ratio = np.sqrt(np.divide(before, after, out=np.ones_like(after), where=after > 0))
        return self.inflation * (1 + self.relaxation * (ratio - 1)) - 1


@dataclass(frozen=True)
class Setup:
    """What every block needs. It holds no data and no members."""

    count: int
    size: int
    slots: int
    """A block's array is (slot, member, size): a ring of the present and the lagged states."""
    cuts: Cuts
    draws: MemberDraws
    dynamics: Dynamics | None
    observe: Model
    starts: Array
    """Where each variable begins."""
    bounds: Array | None
    geometry: Geometry | None
    update: Update

    def generators(self, purpose: Purpose, step: int, first: int) -> Generators:
        return lambda row: generator(self.draws.seed, purpose, first + row, step)


class Outcome(NamedTuple):
    """What a block reports of a forecast."""

    magnitudes: Array
    """(member, variable): the largest absolute value, then the same of the predicted data."""
    failures: dict[int, Failure]
    """By member, the first few only."""
    timed_out: int


class Ensemble(Mapping[str, Array]):
    """The members where they live. As a mapping it is their checkpoint, fetched by block."""

    def __init__(self, setup: Setup, backend: Backend, seconds: Mapping[str, float]) -> None:
        self.setup, self.owners = setup, range(len(setup.cuts.members))
        here = setup.cuts.small or backend.in_process
        self.blocks = backend.hold(setup, here)
        # In one process the blocks are views of one array, which needs no transposing.
        self._whole = np.empty((setup.slots, setup.count, setup.size)) if here else None
        self._own_block = Block(0)
        self.each(_allocate, self._whole)
        # Only the driver can hand solves to other workers.
        models = [setup.observe, *([setup.dynamics.advance] if setup.dynamics else [])]
        spread = setup.cuts.small and not backend.in_process
        self.solvers = {
            model.role: Spread(model, backend, seconds[model.role]) for model in models if spread
        }

    def __getitem__(self, key: str) -> Array:
        if not key.startswith("members/"):
            raise KeyError(key)
        return self.blocks.apply(_fetch, [int(key.removeprefix("members/"))], slice(None))[0]

    def __iter__(self) -> Iterator[str]:
        return (f"members/{number}" for number in self.owners)

    def __len__(self) -> int:
        return len(self.owners)

    def each(self, task: Callable[..., Any], *args: Any) -> list[Any]:
        return self.blocks.apply(task, self.owners, *args)

    def by_columns(
        self, task: Callable[..., Any], given: Array | None, *args: Any
    ) -> Iterator[tuple[slice, Any]]:
        """As `blocks.by_columns` does."""
        if self._whole is None:
            yield from by_columns(self.blocks, self.setup.cuts, task, given, *args)
            return
        for span in self.setup.cuts.columns:
            part = None if given is None else given[..., span]
            tile = np.ascontiguousarray(self._whole[..., span])
            changed, result = task(self.setup, self._own_block, tile, span, part, *args)
            if changed is not None:
                self._whole[..., span] = changed
            yield span, result

    def draw(self, size: int, transform: Callable[[Array], Array]) -> Array:
        """Start from `size` white numbers each. Returns each variable's largest absolute value."""
        return np.max(self.each(_draw, size, transform), axis=0)

    def place(self, read: Callable[[int, int], Array]) -> Array:
        """Start from given members instead."""
        spans = enumerate(self.setup.cuts.members)
        placed = [self.blocks.apply(_place, [n], read(span.start, span.stop)) for n, span in spans]
        return np.max(placed, axis=(0, 1))

    def restore(self, state: State) -> None:
        for number in self.owners:
            self.blocks.apply(_restore, [number], state[f"members/{number}"])

    def pieces(self, step: int) -> Iterator[tuple[int, Array]]:
        """The first member's number and the members, for each block, as they are at `step`."""
        for number, span in enumerate(self.setup.cuts.members):
            yield span.start, self.blocks.apply(_fetch, [number], step % self.setup.slots)[0]

    def forecast(self, step: int, interval: tuple[float, float], seen: Observed | None) -> Outcome:
        outcomes = self.each(_forecast, step, interval, seen, self.solvers)
        if len(outcomes) == 1:
            return outcomes[0]
        failures = {
            member: each for outcome in outcomes for member, each in outcome.failures.items()
        }
        magnitudes = np.concatenate([outcome.magnitudes for outcome in outcomes])
        return Outcome(magnitudes, failures, sum(outcome.timed_out for outcome in outcomes))

    def input_of(self, member: int) -> Array:
        """What the model was last given for that member, unless it is too large to keep."""
        number, row = divmod(member, self.setup.cuts.members[0].stop)
        return self.blocks.apply(_input, [number], row)[0]


def kept_input_size(size: int) -> int:
    return size if size <= MAX_KEPT_INPUT else 0


def _fetch(setup: Setup, block: Block, slots: int | slice) -> Array:
    return block.data["members"][slots].copy()


def _input(setup: Setup, block: Block, row: int) -> Array:
    return block.data["inputs"][row]


def _allocate(setup: Setup, block: Block, whole: Array | None) -> None:
    span = setup.cuts.members[block.number]
    shape = (setup.slots, span.stop - span.start, setup.size)
    block.data["members"] = np.empty(shape) if whole is None else whole[:, span]


def _restore(setup: Setup, block: Block, members: Array) -> None:
    block.data["members"][...] = members


def _draw(setup: Setup, block: Block, size: int, transform: Callable[[Array], Array]) -> Array:
    span = setup.cuts.members[block.number]
    return _place(setup, block, setup.draws.normals(Purpose.START, 0, span, size, transform))


def _place(setup: Setup, block: Block, members: Array) -> Array:
    if not np.isfinite(members).all():
        raise InputError("The prior is not finite: a draw from it overflows. Narrow it.")
    if setup.bounds is not None and (members.clip(*setup.bounds) != members).any():
        raise InputError(
            "The initial members lie outside the `bounds`. Use a prior that keeps them."
        )
    block.data["members"][...] = members
    return _magnitudes(members, setup.starts, members[:, :0]).max(axis=0)


def _forecast(
    setup: Setup,
    block: Block,
    step: int,
    interval: tuple[float, float],
    seen: Observed | None,
    solvers: Mapping[str, Spread],
) -> Outcome:
    ring, span, dynamics = block.data["members"], setup.cuts.members[block.number], setup.dynamics
    members, failures = ring[(step - 1) % setup.slots], {}
    block.data["inputs"] = members[:, : kept_input_size(setup.size)].copy()
    if dynamics and interval[0] < interval[1]:
        solver = solvers.get("advance", dynamics.advance)
        solves = solver.solve(members, setup.generators(Purpose.MODEL, step, span.start), *interval)
        before, members, failures = members, solves.output.reshape(members.shape), solves.errors
        if setup.bounds is not None:
            keep_within(setup.bounds, members, before, strictly=False)
        if noise := dynamics.noise_between(*interval):
            white = setup.draws.normals(Purpose.MODEL_NOISE, step, span, dynamics.noise_size(noise))
            members = dynamics.add_noise(members, noise, white)
    ring[step % setup.slots] = members

    predicted = used = members[:, :0]
    if seen is not None and seen.present.size:
        solver = solvers.get(setup.observe.role, setup.observe)
        generators = setup.generators(Purpose.OBSERVE, step, span.start)
        solves = solver.solve(members, generators, *seen.arguments)
        predicted = used = solves.output.reshape(len(members), -1)
        failures, block.data["derived"] = solves.errors | failures, solves.derived
        if seen.present.size < seen.values.size:
            used = predicted.take(seen.present, axis=1)
    block.data["predicted"] = predicted
    first_few = (
        {span.start + row: failures[row] for row in sorted(failures)[:10]} if failures else {}
    )
    timed_out = sum(each.timed_out for each in failures.values()) if failures else 0
    return Outcome(_magnitudes(members, setup.starts, used), first_few, timed_out)


@compiled
def _magnitudes(members: Array, starts: Array, predicted: Array) -> Array:
    magnitudes = np.empty((len(members), len(starts) + 1))
    for member in range(len(members)):
        for variable in range(len(starts)):
            stop = starts[variable + 1] if variable + 1 < len(starts) else members.shape[1]
            magnitudes[member, variable] = _largest(members[member, starts[variable] : stop])
        magnitudes[member, -1] = _largest(predicted[member])
    return magnitudes


@compiled
def _largest(values: Array) -> float:
    """The largest absolute value, or infinity if any is NaN."""
    largest = total = 0.0
    for value in values:
        largest, total = max(largest, abs(value)), total + abs(value)
    return largest if total < np.inf else np.inf
