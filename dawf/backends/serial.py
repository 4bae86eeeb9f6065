"""This process."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from dawf.backends.site import Site
from dawf.core.protocols import Backend, Blocks, Item, Result, Shared


class Serial(Backend):
    in_process = True

    @property
    def workers(self) -> int:
        return 1

    def stream(
        self, task: Callable[[Shared, Item], Result], shared: Shared, items: Iterable[Item]
    ) -> Iterator[tuple[int, Result]]:
        return enumerate(task(shared, item) for item in items)

    def hold(self, shared: Any, here: bool = False) -> Blocks:
        return Site(shared)

    def release(self) -> None:
        pass
