"""What adapts during warm-up, and when. Everything happens at step numbers fixed in advance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dawf.core.arrays import Array

WINDOW = 10  # steps between adaptations
GAIN = 1.5
SMALLEST_STEP = 1e-12

# Shares of the warm-up.
ANNEALED_BY = 0.5
LADDER_FIXED_BY = 0.8
FRAMES_FIXED_BY = 0.95
LATE_REFITS = (0.53, 0.57, 0.63, 0.73, FRAMES_FIXED_BY)


@dataclass(frozen=True)
class Schedule:
    steps: int
    size: int
    learns: bool
    """Whether the chain learns its own reference, and so anneals."""
    hottest: float
    """An inverse temperature at which the likelihood hardly matters."""

    @cached_property
    def annealed_at(self) -> int:
        return self._at(ANNEALED_BY) if self.learns else 0

    def annealing(self, step: int) -> float:
        """The factor on every inverse temperature: it rises geometrically to 1."""
        return self.hottest ** (1 - step / self.annealed_at) if step < self.annealed_at else 1.0

    @cached_property
    def ladder_moves(self) -> set[int]:
        """Short rounds get the ladder roughly right, and longer ones refine it."""
        begin = ANNEALED_BY if self.learns else 0
        return {self._at(begin + (LADDER_FIXED_BY - begin) * (n / 10) ** 2) for n in range(1, 11)}

    @cached_property
    def last_stretch(self) -> tuple[int, int]:
        """The steps between the last two refits."""
        return self._at(LATE_REFITS[-2]), self._at(LATE_REFITS[-1])

    def refits(self, step: int) -> bool:
        """Often while annealing, and then after ever longer stretches."""
        if step <= self.annealed_at:
            return step % (WINDOW * max(2, min(self.size // 2, self.steps // 250))) == 0
        return step % WINDOW == 0 and step in map(self._at, LATE_REFITS)

    def memory(self, step: int, gradients: bool) -> float:
        """How many steps' worth of the past outlives a refit. Hotter times must be forgotten."""
        return max(
            self.steps / (25 if step < self.annealed_at else 250), 0 if gradients else 2 * self.size
        )

    def tune(self, step_size: Array, excess_acceptance: Array, step: int) -> Array:
        """Robbins-Monro. The gain stays high while the target moves, then falls."""
        settled = max(0, step - self._at(FRAMES_FIXED_BY if self.learns else LADDER_FIXED_BY))
        gain = GAIN / (1 + settled / (2 * WINDOW))
        return (step_size * np.exp(gain * excess_acceptance)[:, None]).clip(SMALLEST_STEP, 1)

    def _at(self, share: float) -> int:
        return WINDOW * round(share * self.steps / WINDOW)
