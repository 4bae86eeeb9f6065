"""Brownian paths in many modes."""

import numpy as np
from numpy.typing import ArrayLike

from dawf.core.arrays import Array, finite_array
from dawf.core.compiled import compiled
from dawf.core.errors import InputError
from dawf.core.settings import keywords
from dawf.core.variables import Variable
from dawf.problem.priors.base import ArrayPrior
from dawf.problem.priors.gaussian import non_negative


class QWiener(ArrayPrior):
    """A Q-Wiener process at `times`, in the eigenbasis of Q: Var W_k(t) = rates[k] · t.

    Its dimensions are (time, mode). The white coordinates are the increments, in that order.
    """

    @keywords
    def __init__(self, *, times: ArrayLike, rates: ArrayLike, name: str = "W") -> None:
        self.times = finite_array(times, "`times`")
        self.rates = non_negative(rates, "`rates`")
        if self.times.ndim != 1 or (np.diff(self.times, prepend=0) <= 0).any():
            raise InputError("The `times` of a QWiener path must be positive and increasing.")
        if self.rates.ndim > 1:
            raise InputError(f"Give one of `rates` for each mode, not shape {self.rates.shape}.")
        self.increment_sd = np.sqrt(np.outer(np.diff(self.times, prepend=0), self.rates))
        shape = (len(self.times), *self.rates.shape)
        variable = Variable(shape, ("time", "mode")[: len(shape)], {"time": self.times})
        super().__init__(name, variable, variable.size)

    def transform(self, white: Array) -> Array:
        return _accumulate(white, self.increment_sd)


@compiled
def _accumulate(white: Array, increment_sd: Array) -> Array:
    times, modes = increment_sd.shape
    paths = np.empty((len(white), times, modes))
    for member in range(len(white)):
        path = np.zeros(modes)
        for time in range(times):
            increments = white[member, time * modes : (time + 1) * modes]
            for mode in range(modes):
                path[mode] += increment_sd[time, mode] * increments[mode]
                paths[member, time, mode] = path[mode]
    return paths.reshape(white.shape)
