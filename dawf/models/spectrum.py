"""How real coefficients map to the Fourier spectrum of the complex velocity z = u + iv.

Read each pair of coefficients (cos, sin) as one complex number c. Then

    z = Σ amplitude · (c̄ exp(iθ) + c exp(−iθ)),  θ = 2π k·x / length,

over the half plane of wavenumbers, so one complex transform gives both components.
"""

import numpy as np
from numba import njit

from dawf.core.arrays import Array


def half_plane(kmax: int) -> Array:
    """The wavenumbers (k₁, k₂) that come after (0, 0) when the square is read row by row."""
    square = np.mgrid[-kmax : kmax + 1, -kmax : kmax + 1].reshape(2, -1).T
    return square[len(square) // 2 + 1 :]


def velocity_amplitudes(kmax: int) -> Array:
    """k⊥ / (√2 |k|), as a complex number."""
    k = half_plane(kmax) @ [1, 1j]
    return 1j * k / (np.sqrt(2) * np.abs(k))


@njit(nogil=True, cache=True, fastmath={"contract"})
def scatter(state: Array, amplitudes: Array, spectra: Array) -> None:
    """Write the square of z's modes, row by row, to the start of each member's flat spectrum.

    That is the half plane backwards, then zero, then the half plane.
    """
    half = len(amplitudes)
    for member in range(len(state)):
        pairs, spectrum = state[member].view(np.complex128), spectra[member]
        # Two loops, and unsigned indices, which cannot wrap: so they compile to vector code.
        for mode in range(half):
            spectrum[np.uintp(half - 1 - mode)] = amplitudes[mode] * pairs[mode]
        spectrum[half] = 0
        for mode in range(half):
            spectrum[np.uintp(half + 1 + mode)] = amplitudes[mode] * pairs[mode].conjugate()
