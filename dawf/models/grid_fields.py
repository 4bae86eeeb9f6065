"""Reading a user's velocity field, with a warning for every part that the model cannot hold."""

import warnings

import numpy as np

from dawf.core.arrays import Array
from dawf.core.errors import DawfWarning
from dawf.models.fourier_basis import FourierBasis

# A share of the RMS that rounding explains, in single precision too.
NEGLIGIBLE = 1e-6


def split_field(basis: FourierBasis, field: Array, what: str) -> tuple[Array, Array]:
    """(..., 2, n, n) -> the uniform part (..., 2), and the coefficients (..., size)."""
    n = field.shape[-1]
    spectrum = np.fft.fft2(field, norm="forward")
    power = (np.abs(spectrum) ** 2).sum(axis=-3)
    total = np.maximum(power.sum(axis=(-2, -1)), np.finfo(float).tiny)

    def warn_of(lost_power: Array, part: str, advice: str) -> None:
        share = np.sqrt(np.max(lost_power.sum(axis=-1) / total, initial=0))
        if share > NEGLIGIBLE:
            message = f"{what} has {part}, {100 * share:.2g}% of its RMS. {advice}"
            warnings.warn(message, DawfWarning, stacklevel=4)

    axis = np.rint(n * np.fft.fftfreq(n))
    k = np.stack(np.meshgrid(axis, axis, indexing="ij"))
    order = np.abs(k).max(axis=0)
    beyond = order > basis.kmax
    nyquist = ~beyond & (2 * order == n)
    kept = ~beyond & ~nyquist & (order > 0)
    longitudinal = (spectrum[..., kept] * k[:, kept]).sum(axis=-2) / np.hypot(*k[:, kept])

    warn_of(np.abs(longitudinal) ** 2, "a compressible part", "It is projected out.")
    warn_of(
        power[..., beyond],
        f"modes beyond kmax={basis.kmax}",
        "They are dropped; raise kmax to keep them.",
    )
    warn_of(
        power[..., nyquist],
        f"modes at wavenumber {n // 2} that its grid of {n} points cannot resolve",
        "They are dropped; use a finer grid to keep them.",
    )
    return spectrum[..., 0, 0].real, basis.project(field)
