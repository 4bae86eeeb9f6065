"""Random paths in many modes."""

import numpy as np
from numpy.typing import ArrayLike

from dawf.core.arrays import Array, finite_array, positive_number
from dawf.core.compiled import compiled
from dawf.core.errors import InputError
from dawf.core.settings import keywords
from dawf.core.variables import Variable
from dawf.problem.priors.base import ArrayPrior
from dawf.problem.priors.gaussian import non_negative


class Path(ArrayPrior):
    """x(t) = memory · x(t before) + kick · ξ, as (time, mode). The white coordinates are the ξ."""

    memory: Array  # (time,)
    kick: Array  # (time, mode)

    def __init__(self, times: ArrayLike, scales: Array, name: str) -> None:
        self.times = finite_array(times, "`times`")
        if self.times.ndim != 1 or (np.diff(self.times, prepend=0) <= 0).any():
            raise InputError("The `times` of a path must be positive and increasing.")
        if scales.ndim > 1:
            raise InputError(f"A path takes one number for each mode, not shape {scales.shape}.")
        shape = (len(self.times), *scales.shape)
        variable = Variable(shape, ("time", "mode")[: len(shape)], {"time": self.times})
        super().__init__(name, variable, variable.size)

    def transform(self, white: Array) -> Array:
        return _accumulate(white, self.memory, self.kick)

    def latent_adjoint(self, cotangent: Array) -> Array:
        carried = cotangent.reshape(-1, *self.kick.shape).copy()
        for time in range(len(self.memory) - 1, 0, -1):
            carried[:, time - 1] += self.memory[time] * carried[:, time]
        return (carried * self.kick).reshape(cotangent.shape)

    def latent_variance(self) -> Array:
        return _accumulate(np.ones((1, self.size)), self.memory**2, self.kick**2)[0]


class QWiener(Path):
    """A Q-Wiener process at `times`, in the eigenbasis of Q: Var W_k(t) = rates[k] · t."""

    @keywords
    def __init__(self, *, times: ArrayLike, rates: ArrayLike, name: str = "W") -> None:
        self.rates = non_negative(rates, "`rates`")
        super().__init__(times, self.rates, name)
        self.memory = np.ones(len(self.times))
        self.kick = np.sqrt(np.outer(np.diff(self.times, prepend=0), self.rates))


class OrnsteinUhlenbeck(Path):
    """Stationary paths at `times`, with Cov(f_k(s), f_k(t)) = sd[k]² exp(-|t - s| / timescale)."""

    @keywords
    def __init__(
        self, *, times: ArrayLike, sd: ArrayLike, timescale: float, name: str = "f"
    ) -> None:
        self.sd = non_negative(sd, "`sd`")
        super().__init__(times, self.sd, name)
        gaps = np.diff(self.times, prepend=-np.inf) / positive_number(timescale, "`timescale`")
        self.memory, self.kick = np.exp(-gaps), np.outer(np.sqrt(-np.expm1(-2 * gaps)), self.sd)


@compiled
def _accumulate(white: Array, memory: Array, kick: Array) -> Array:
    times, modes = kick.shape
    paths = np.empty((len(white), times, modes))
    for member in range(len(white)):
        path = np.zeros(modes)
        for time in range(times):
            noise, kept = white[member, time * modes : (time + 1) * modes], memory[time]
            for mode in range(modes):
                path[mode] = kept * path[mode] + kick[time, mode] * noise[mode]
                paths[member, time, mode] = path[mode]
    return paths.reshape(white.shape)
