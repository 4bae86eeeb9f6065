"""A march of the stepper, recorded for its tangent and its adjoint, in bounded memory.

The derivatives need one field from each evaluation of the nonlinear term. The march is cut into
segments. The first ones keep their fields, as far as a budget allows. Each later one keeps only its
starting position, and is marched again when it is needed, which gives the same bits.
"""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol

import numpy as np

from dawf.core.arrays import Array
from dawf.models.stepper import ExponentialRK2, Force, Position, Schedule, Term, evaluations

FIELD_BYTES = 64 * 2**20


class DifferentiableTerm(Protocol):
    """A nonlinear term N. The derivatives take one field for each member, or one for all."""

    block: int
    """How many members it likes to take at a time."""
    field_size: int
    """How many complex numbers describe one member's state to the derivatives."""

    def __call__(self, state: Array, out: Array, field: Array | None = None) -> None: ...
    def tangent(self, direction: Array, out: Array, field: Array) -> None: ...
    def adjoint(self, cotangent: Array, out: Array, field: Array) -> None: ...


class _Segment(NamedTuple):
    stops: range
    start: Position
    fields: Array | None


def member_blocks(members: int, block: int) -> list[slice]:
    return [slice(start, start + block) for start in range(0, members, block)]


def field_bytes(term: DifferentiableTerm | None, schedule: Schedule, stops: range) -> int:
    """The size of one member's fields in some of the stops."""
    return 16 * term.field_size * evaluations(schedule, stops) if term else 0


class Tape:
    """Fills `out` as `stepper.march` does, and keeps up to `memory` bytes of fields a member.

    The derivatives work on `block` directions at a time, within each segment.
    """

    def __init__(
        self,
        stepper: ExponentialRK2,
        term: DifferentiableTerm | None,
        schedule: Schedule,
        initial: Array,
        force: Force,
        out: Array,
        *,
        block: int,
        memory: float,
    ) -> None:
        self._stepper, self._term, self._schedule = stepper, term, schedule
        self._force, self._block = force, block
        position, stops = stepper.start(initial, len(out)), schedule.stops
        length, needed = len(stops), field_bytes(term, schedule, stops)
        if needed > memory:
            # At this length all the starts together are as large as one segment's fields.
            length = math.ceil(len(stops) * math.sqrt(position.state[0].nbytes / needed))
        # One allocation for all that is kept, because large ones get huge pages, which fault less.
        count = evaluations(schedule, stops)
        room = self._room(count if needed <= memory else int(count * memory / needed), len(out))
        self._segments: list[_Segment] = []
        for first in stops[::length]:
            some, start = stops[first : first + length], position.copy()
            count = evaluations(schedule, some)
            fields, room = room[:count] if count <= len(room) else None, room[count:]
            self._march(position, some, fields, out)
            self._segments.append(_Segment(some, start, fields))

    def tangent(self, initial: Array, force_on: Callable[[slice], Force], out: Array) -> None:
        """Fill `out` with the response to changes in the initial state and in the force."""
        state = self._stepper.start(initial, len(out)).state
        # Unlike the solution, a perturbation may grow without any force.
        unbounded = np.full(len(out), np.inf)
        for segment in self._segments:
            fields = self._fields(segment)
            for block in member_blocks(len(out), self._block):
                term = _in_turn(self._term.tangent, fields) if self._term else None
                position, force = Position(state[block], unbounded[block]), force_on(block)
                self._stepper.resume(
                    position, segment.stops, self._schedule, term, force, out[block]
                )

    def adjoint(self, cotangent: Array, for_initial: Array, for_force: Array | None) -> None:
        """Write the gradients for the initial state and each step's force to arrays of zeros."""
        for segment in reversed(self._segments):
            fields = self._fields(segment)[::-1]
            for block in member_blocks(len(cotangent), self._block):
                self._stepper.pull_back(
                    for_initial[block],
                    segment.stops,
                    self._schedule,
                    _in_turn(self._term.adjoint, fields) if self._term else None,
                    cotangent[block],
                    None if for_force is None else for_force[block],
                )

    def _fields(self, segment: _Segment) -> Array:
        if segment.fields is not None:
            return segment.fields
        fields = self._room(evaluations(self._schedule, segment.stops), len(segment.start.state))
        self._march(segment.start.copy(), segment.stops, fields, None)
        return fields

    def _room(self, count: int, members: int) -> Array:
        return np.empty((count, members, self._term.field_size if self._term else 0), complex)

    def _march(
        self, position: Position, stops: range, fields: Array | None, out: Array | None
    ) -> None:
        term = _in_turn(self._term, fields) if self._term and fields is not None else self._term
        self._stepper.resume(position, stops, self._schedule, term, self._force, out)


def _in_turn(call: Callable[[Array, Array, Array], None], fields: Iterable[Array]) -> Term:
    """A term whose calls each take the next of the `fields`."""
    remaining = iter(fields)
    return lambda vectors, out: call(vectors, out, next(remaining))
