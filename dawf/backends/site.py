"""The blocks that one process holds, and blocks that are dealt over many."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from dawf.core.protocols import Block, Result

Letter = tuple[int, int, Any]
"""The numbers of the sender and the receiver, and the piece."""


class Site:
    """On its own, this is the whole of `Blocks` for a single process."""

    def __init__(self, shared: Any) -> None:
        self.shared = shared
        self.blocks: dict[int, Block] = {}

    def apply(
        self, task: Callable[..., Result], numbers: Iterable[int], *args: Any
    ) -> list[Result]:
        return [task(self.shared, self._block(number), *args) for number in numbers]

    def exchange(self) -> None:
        self.deliver(self.collect(1)[0])

    def collect(self, sites: int) -> dict[int, list[Letter]]:
        """Empty the outboxes, and sort what they held by the site that it is bound for."""
        mail = defaultdict(list)
        for block in self.blocks.values():
            for receiver, piece in block.outbox.items():
                mail[receiver % sites].append((block.number, receiver, piece))
            block.outbox = {}
        return mail

    def deliver(self, letters: Iterable[Letter]) -> None:
        for sender, receiver, piece in letters:
            self._block(receiver).inbox[sender] = piece

    def _block(self, number: int) -> Block:
        if number not in self.blocks:
            self.blocks[number] = Block(number)
        return self.blocks[number]


def apply_over_sites(
    numbers: Iterable[int], sites: int, visit: Callable[[dict[int, list[int]]], list[list[Result]]]
) -> list[Result]:
    """Block b lives at site b mod `sites`. `visit` takes each site's blocks to their results."""
    wanted, by_site = list(numbers), defaultdict(list)
    for number in wanted:
        by_site[number % sites].append(number)
    results: dict[int, Result] = {}
    for own, found in zip(by_site.values(), visit(by_site), strict=True):
        results.update(zip(own, found, strict=True))
    return [results[number] for number in wanted]
