"""A uniform flow, handled by solving in the frame that drifts with it.

There the equation is the one without a mean flow, so a fast drift costs no accuracy and no
stability. Only the forcing, which is fixed in space, appears to move.
"""

import numpy as np

from dawf.core.arrays import Array
from dawf.models.fourier_basis import FourierBasis
from dawf.models.stepper import Force


class DriftingFrame:
    def __init__(self, basis: FourierBasis, mean_flow: Array) -> None:
        """`mean_flow` is (member, 2)."""
        # A drift turns each pair (cos, sin), read as a complex number, at this rate.
        self._frequency = (2 * np.pi / basis.length) * np.inner(mean_flow, basis.wavenumbers[::2])

    def felt_force(self, force: Force, dt: float) -> Force:
        """The force in the drifting frame, averaged over each step."""

        def felt(step: int, span: float) -> Array:
            midway = np.exp(-1j * self._frequency * (step * dt + span / 2))
            smearing = np.sinc(self._frequency * span / (2 * np.pi))
            return (force(step, span).view(complex) * midway * smearing).view(float)

        return felt

    def to_fixed_frame(self, coefficients: Array, times: Array) -> None:
        """Shift `coefficients` (member, time, size) in place by the distance drifted."""
        pairs = coefficients.view(complex)
        pairs *= np.exp(1j * self._frequency[:, None] * times[:, None])
