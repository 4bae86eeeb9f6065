"""This process."""

from collections.abc import Callable, Iterable

from dawf.core.protocols import Item, Result, Shared


class Serial:
    def map(
        self, task: Callable[[Shared, Item], Result], shared: Shared, items: Iterable[Item]
    ) -> list[Result]:
        return [task(shared, item) for item in items]
