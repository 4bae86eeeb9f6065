"""The standard Lorenz-96 twin experiment: noisy values of the state at every step of 0.05."""

import numpy as np
import scipy.sparse
from pydantic import PositiveFloat, PositiveInt

import dawf
from dawf.models import Lorenz96


def lorenz96(
    *,
    size: PositiveInt = 40,
    forcing: float = 8.0,
    cycles: PositiveInt = 2000,
    spacing: PositiveInt = 1,
    noise: PositiveFloat = 1.0,
    seed: int,
) -> dawf.FilteringProblem:
    return dawf.twin(
        initial=dawf.Gaussian(mean=np.eye(1, size)[0], cov=0.001, name="x"),
        advance=Lorenz96(forcing=forcing, dt=0.05),
        observe=scipy.sparse.eye_array(size, format="csr")[::spacing],
        noise=dawf.Gaussian(sd=noise),
        times=0.05 * np.arange(1, cycles + 1),
        dims={"x": ["site"], "data": ["sensor"]},
        seed=seed,
    )
