"""The benchmark of Aristoff and Bangerth, SIAM Review 65(4), 2023.

The coefficient of -∇·(θ∇u) = 10 is constant on 8 × 8 cells, and u is seen at 13 × 13 points.
"""

from pathlib import Path

import numpy as np
from pydantic import NonNegativeInt

import dawf
from dawf.models import Poisson

NOISE = 0.05


def poisson(
    *, measurements: str | None = None, data_seed: NonNegativeInt = 0
) -> dawf.InverseProblem:
    """`measurements` is a text file of 169 numbers, named from the working folder."""
    model, constants = Poisson(), {}
    if measurements:
        data = read_measurements(Path(measurements).expanduser())
    else:
        truth = np.ones((8, 8))
        truth[1:3, 1:3], truth[5:7, 5:7] = 0.1, 10
        data = model(truth.reshape(1, 64))[0]
        data += NOISE * np.random.default_rng(data_seed).standard_normal(data.size)
        constants["theta"] = ("cell", truth.ravel())

    return dawf.InverseProblem(
        # The paper's exp(-(ln θ)²/8) is a density in θ, so ln θ has the mean 4, not 0.
        prior=dawf.Positive(log=dawf.Gaussian(mean=np.full(64, 4.0), sd=2, name="theta")),
        forward=dawf.differentiable(model, linearize=model.linearize),
        data=data,
        noise=dawf.Gaussian(sd=NOISE),
        dims={"theta": ["cell"], "data": ["point"]},
        constants=constants,
    )


def read_measurements(path: Path) -> np.ndarray:
    try:
        values = np.loadtxt(path, encoding="utf-8-sig").ravel()
    except (OSError, ValueError) as error:
        raise dawf.InputError(
            f"{path} must hold numbers alone, with decimal points: {error}"
        ) from None
    if values.size != 169:
        raise dawf.InputError(f"{path} holds {values.size} numbers, and the benchmark has 169.")
    return values
