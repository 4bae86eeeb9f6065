"""Random numbers for members. A member's do not depend on how many others there are."""

from collections.abc import Callable

import numpy as np

from dawf.core.arrays import Array
from dawf.core.normals import standard_normal
from dawf.core.randomness import Purpose, Stream

CHUNK_VALUES = 2**15
LARGEST_CHUNK = 1024


class MemberDraws:
    def __init__(self, seed: int) -> None:
        self.seed = seed
        self._streams: dict[tuple[Purpose, int], Stream] = {}

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return type(self), (self.seed,)

    def stream(self, purpose: Purpose, number: int = 0) -> Stream:
        if (purpose, number) not in self._streams:
            self._streams[purpose, number] = Stream(self.seed, purpose, number)
        return self._streams[purpose, number]

    def normals(
        self,
        purpose: Purpose,
        step: int,
        members: slice,
        size: int,
        transform: Callable[[Array], Array] | None = None,
    ) -> Array:
        """(member, size). A `transform` always gets whole chunks, and so always rounds alike."""
        chunk = min(max(1, CHUNK_VALUES // max(1, size)), LARGEST_CHUNK)
        pieces = []
        for number in range(members.start // chunk, (members.stop - 1) // chunk + 1):
            wanted = slice(max(0, members.start - number * chunk), members.stop - number * chunk)
            rows = chunk if transform else min(chunk, wanted.stop)
            white = standard_normal(self.stream(purpose, number).at(step), (rows, size))
            pieces.append((transform(white) if transform else white)[wanted])
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
