"""A tumbling kernel that varies over a plate, from noisy counts of the cells in two experiments.

This is the inverse problem of section 3 of "Multiscale convergence of the inverse problem for
chemotaxis in the Bayesian setting".
"""

from typing import Literal

import numpy as np
import pandas as pd
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

import dawf
from dawf.models.chemotaxis import Box
from dawf.recipes.chemotaxis import Assay, LinearKernelPrior

TIMES = (0.2, 0.45, 0.7)
TWIN_NOISE = 0.01
COLONIES = {
    "square": [(-1.4, -1.4), (-1.4, 1.4), (1.4, -1.4), (1.4, 1.4)],
    "cross": [(0, 0), (-1.8, 0), (1.8, 0), (0, -1.8), (0, 1.8)],
}


def plate(
    *,
    model: Literal["kinetic", "keller-segel"] = "kinetic",
    epsilon: PositiveFloat = 0.05,
    points: PositiveInt = 32,
    directions: PositiveInt = 12,
    length: PositiveFloat = 1.6,
    sensors: PositiveInt = 9,
    radius: NonNegativeFloat = 0.3,
    noise: PositiveFloat | None = None,
    data_seed: NonNegativeInt = 0,
    data: dawf.Measurements | None = None,
) -> dawf.InverseProblem:
    """Without `data` it is a twin experiment, whose data come from the kinetic model.

    Your own name their `experiment` among COLONIES, and `noise` serves rows that have no error.
    """
    box = Box(dimension=2, length=10, points=points)
    kernels = LinearKernelPrior(box=box, rate=(0.12, 0.5), bias=(-0.25, 0.25), length=length)
    initial = {
        name: sum(box.colony(width=0.42, centre=centre) for centre in centres)
        for name, centres in COLONIES.items()
    }
    assay = Assay(kernels=kernels, initial=initial, epsilon=epsilon, directions=directions)
    if data:
        return assay.problem(data, model=model, noise=noise, keep_density=True)
    places = np.linspace(-2.6, 2.6, sensors)
    design = pd.MultiIndex.from_product(
        [list(initial), TIMES, places, places, [radius]],
        names=["experiment", "time", "x", "y", "radius"],
    ).to_frame(index=False)
    truth = kernels.prior.draw(seed=data_seed)
    measurements = assay.simulate(design, truth=truth, noise=noise or TWIN_NOISE, seed=data_seed)
    return assay.problem(measurements, model=model, keep_density=True, truth=truth)
