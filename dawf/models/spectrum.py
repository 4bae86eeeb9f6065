"""How real coefficients map to the Fourier spectrum of the complex velocity z = u + iv.

Read each pair of coefficients (cos, sin) as one complex number c. Then

    z = Σ amplitude · (c̄ exp(iθ) + c exp(−iθ)),  θ = 2π k·x / length,

over the half plane of wavenumbers, so one complex transform gives both components.
"""

import numpy as np

from dawf.core.arrays import Array
from dawf.core.compiled import fused


def half_plane(kmax: int) -> Array:
    """The wavenumbers (k₁, k₂) that come after (0, 0) when the square is read row by row."""
    square = np.mgrid[-kmax : kmax + 1, -kmax : kmax + 1].reshape(2, -1).T
    return square[len(square) // 2 + 1 :]


def velocity_amplitudes(kmax: int) -> Array:
    """k⊥ / (√2 |k|), as a complex number."""
    k = half_plane(kmax) @ [1, 1j]
    return 1j * k / (np.sqrt(2) * np.abs(k))


@fused
def scatter(state: Array, weights: Array, spectra: Array) -> None:
    """Write a square of modes, row by row, to the start of each member's flat spectrum.

    That is weights[0]·c for the half plane backwards, then zero, then weights[-1]·c̄ for the half
    plane. For z, one row of amplitudes serves both.
    """
    below, above = weights[0], weights[-1]
    half = len(below)
    for member in range(len(state)):
        pairs, spectrum = state[member].view(np.complex128), spectra[member]
        # Two loops, and unsigned indices, which cannot wrap: so they compile to vector code.
        for mode in range(half):
            spectrum[np.uintp(half - 1 - mode)] = below[mode] * pairs[mode]
        spectrum[half] = 0
        for mode in range(half):
            spectrum[np.uintp(half + 1 + mode)] = above[mode] * pairs[mode].conjugate()


@fused
def gather(spectra: Array, start: int, weights: Array, out: Array) -> None:
    """Read coefficients off the square of modes at `start`.

    This is the adjoint of `scatter` with the conjugate weights.
    """
    below, above = weights[0], weights[-1]
    half = len(below)
    for member in range(len(out)):
        pairs, spectrum = out[member].view(np.complex128), spectra[member, start:]
        for mode in range(half):
            plus = above[mode] * spectrum[np.uintp(half + 1 + mode)]
            minus = below[mode] * spectrum[np.uintp(half - 1 - mode)]
            pairs[mode] = plus.conjugate() + minus
