"""Addressed randomness: every number is a function of (seed, purpose, stream, step)."""

from enum import IntEnum

import numpy as np
from numpy.random import SFC64, Generator, SeedSequence


class Purpose(IntEnum):
    """What random numbers are for. Stored runs depend on these values."""

    DRAW = 0
    PROBE = 1
    START = 2
    MOVE = 3
    MODEL = 4
    MODEL_NOISE = 5
    OBSERVE = 6
    PERTURB = 7
    ROTATE = 8
    REPLACE = 9
    TRUTH = 10
    REPLICATE = 11
    OPTIMISE = 12
    CURVATURE = 13
    SCOUT = 14


def generator(seed: int, purpose: Purpose, stream: int = 0, step: int = 0) -> Generator:
    return Generator(SFC64(SeedSequence(seed, spawn_key=(purpose, stream, step))))


class Stream:
    """A generator for each step of a long loop, at a twentieth of the cost of `generator`."""

    PAGE = 256

    def __init__(self, seed: int, purpose: Purpose, stream: int) -> None:
        self._address = (seed, purpose, stream)
        self._rng = generator(*self._address)
        self._state = dict(self._rng.bit_generator.state)
        self._page = -1

    def at(self, step: int) -> Generator:
        """The generator of `step`. It is valid until the next call."""
        page, line = divmod(step, self.PAGE)
        if page != self._page:
            self._states = generator(*self._address, page).bit_generator.random_raw((self.PAGE, 4))
            self._page = page
        self._state["state"] = {"state": self._states[line]}
        self._rng.bit_generator.state = self._state
        return self._rng


def child(rng: Generator) -> Generator:
    """An independent generator that may be sent elsewhere."""
    return Generator(SFC64(rng.integers(2**64, size=2, dtype=np.uint64)))
