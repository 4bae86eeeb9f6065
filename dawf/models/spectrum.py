"""How real coefficients map to the Fourier spectrum of the complex velocity z = u + iv.

Read each pair of coefficients (cos, sin) as one complex number c. Then

    z = Σ amplitude · (c̄ exp(iθ) + c exp(−iθ)),  θ = 2π k·x / length,

over the half plane of wavenumbers, so one complex transform gives both components.
"""

import numpy as np

from dawf.core.arrays import Array


def half_plane(kmax: int) -> Array:
    """The wavenumbers (k₁, k₂) that come after (0, 0) when the square is read row by row."""
    square = np.mgrid[-kmax : kmax + 1, -kmax : kmax + 1].reshape(2, -1).T
    return square[len(square) // 2 + 1 :]


def velocity_amplitudes(kmax: int) -> Array:
    """k⊥ / (√2 |k|), as a complex number."""
    k = half_plane(kmax) @ [1, 1j]
    return 1j * k / (np.sqrt(2) * np.abs(k))
