"""Standard normal numbers in bulk, which would otherwise cost more than a cheap model.

This is Marsaglia and Tsang's ziggurat, as in NumPy. It is several times faster because the bit
generator (SFC64) is inlined, and the sign comes with the uniform number, not from a branch.
"""

import math

import numpy as np
from numpy.random import Generator

from dawf.core.arrays import Array
from dawf.core.compiled import compiled

TAIL = 3.6541528853610088  # where the tail begins when there are 256 layers of equal area

Bits = tuple[np.uint64, np.uint64, np.uint64, np.uint64]


def standard_normal(rng: Generator, shape: tuple[int, ...]) -> Array:
    numbers = np.empty(shape)
    _fill(numbers.ravel(), rng.bit_generator.random_raw(4))
    return numbers


def _layer_widths() -> Array:
    height = math.exp(-(TAIL**2) / 2)
    area = TAIL * height + math.sqrt(math.pi / 2) * math.erfc(TAIL / math.sqrt(2))
    widths = [area / height, TAIL]
    while len(widths) < 256:
        height += area / widths[-1]
        widths.append(math.sqrt(-2 * math.log(height)))
    return np.array([*widths, 0.0])


WIDTH = _layer_widths()
HEIGHT = np.exp(-(WIDTH**2) / 2)


@compiled
def _next(bits: Bits) -> tuple[Bits, int, float]:
    """The next state, a layer, and an independent number uniform on [-1, 1)."""
    a, b, c, count = bits
    word = a + b + count
    rotated = (c << np.uint64(24)) | (c >> np.uint64(40))
    bits = (b ^ (b >> np.uint64(11)), c + (c << np.uint64(3)), rotated + word, count + np.uint64(1))
    return bits, int(word & np.uint64(255)), float(np.int64(word) >> 11) * 2.0**-52


@compiled
def _fill(numbers: Array, seed: Array) -> None:
    bits = (seed[0], seed[1], seed[2], seed[3])
    for i in range(numbers.size):
        while True:
            bits, layer, uniform = _next(bits)
            x = uniform * WIDTH[layer]
            if abs(x) < WIDTH[layer + 1]:
                break
            if layer == 0:
                bits, beyond = _tail(bits)
                x = math.copysign(beyond, x)
                break
            bits, _, uniform = _next(bits)
            height = HEIGHT[layer] + abs(uniform) * (HEIGHT[layer + 1] - HEIGHT[layer])
            if height < math.exp(-x * x / 2):
                break
        numbers[i] = x


@compiled
def _tail(bits: Bits) -> tuple[Bits, float]:
    while True:
        bits, _, first = _next(bits)
        bits, _, second = _next(bits)
        excess = -np.log(abs(first)) / TAIL
        if excess**2 < -2 * np.log(abs(second)):
            return bits, TAIL + excess
