"""How an ensemble is cut up. The cuts depend on the sizes alone, and fix the order of all sums."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dawf.core.arrays import Array
from dawf.core.protocols import Block, Blocks

# In numbers of values.
SMALL_ENSEMBLE = 2**19
TILE = 2**17
BLOCK = 2**18
LARGEST_BLOCK = 2**20
GATHERED = 2**16  # columns

FEWEST_BLOCKS = 16
MOST_BLOCKS = 1024


@dataclass(frozen=True)
class Cuts:
    """Block b holds some members whole. While the ensemble is transposed, it holds tile b: some
    columns of every member."""

    members: list[slice]
    columns: list[slice]

    @classmethod
    def choose(cls, count: int, size: int, slots: int, batch: int, by_members: bool) -> "Cuts":
        """`batch` is how many members the model takes at once."""
        width = size * slots
        if count * width <= SMALL_ENSEMBLE:
            each = count
        elif by_members:
            each = min(max(1, BLOCK // width), math.ceil(count / (4 * FEWEST_BLOCKS)))
        else:
            each = min(batch, max(1, LARGEST_BLOCK // width), math.ceil(count / FEWEST_BLOCKS))
        each = max(each, math.ceil(count / MOST_BLOCKS))
        return cls(_spans(count, each), _spans(size, max(1, TILE // (count * slots))))

    @property
    def small(self) -> bool:
        """A small ensemble stays in the driver, and so pays no round trips."""
        return len(self.members) == 1


def by_columns(
    blocks: Blocks, cuts: Cuts, task: Callable[..., Any], given: Array | None, *args: Any
) -> Iterator[tuple[slice, Any]]:
    """Run `task(shared, block, tile, columns, given[..., columns], *args)` on each tile.

    A tile is (slot, member, column). The task returns the new tile, or None to leave it as it is,
    and a result. These come a few at a time, so that the driver never holds many.
    """
    owners, tiles = range(len(cuts.members)), range(len(cuts.columns))
    blocks.apply(_scatter, owners, cuts.columns)
    blocks.exchange()
    together = max(FEWEST_BLOCKS, GATHERED // cuts.columns[0].stop)
    for first in tiles[::together]:
        spans = {tile: cuts.columns[tile] for tile in tiles[first : first + together]}
        parts = {
            n: (span, None if given is None else given[..., span]) for n, span in spans.items()
        }
        yield from zip(
            spans.values(), blocks.apply(_visit_tile, spans, parts, task, args), strict=True
        )
    blocks.exchange()
    blocks.apply(_gather, owners, cuts.columns)


def _scatter(shared: Any, block: Block, spans: list[slice]) -> None:
    block.outbox = {tile: block.data["members"][..., span] for tile, span in enumerate(spans)}


def _visit_tile(
    shared: Any, block: Block, parts: dict[int, Any], task: Callable[..., Any], args: Any
) -> Any:
    pieces: dict[int, Array] = dict(sorted(block.inbox.items()))
    block.inbox = {}
    whole = np.concatenate(list(pieces.values()), axis=1)
    tile, result = task(shared, block, whole, *parts[block.number], *args)
    if tile is not None:
        ends = np.cumsum([piece.shape[1] for piece in pieces.values()])
        block.outbox = dict(zip(pieces, np.split(tile, ends[:-1], axis=1), strict=True))
    return result


def _gather(shared: Any, block: Block, spans: list[slice]) -> None:
    members = block.data["members"]
    while block.inbox:
        tile, piece = block.inbox.popitem()
        members[..., spans[tile]] = piece


def _spans(total: int, each: int) -> list[slice]:
    return [slice(*ends) for ends in itertools.pairwise([*range(0, total, each), total])]
