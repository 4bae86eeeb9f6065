"""The kinetic posterior tends to Keller–Segel's as ε → 0.

This computes the result of section 4 of "Multiscale convergence of the inverse problem for
chemotaxis in the Bayesian setting". One set of data serves every ε and both models.
"""

from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

import dawf
from dawf.models.chemotaxis import Box, Velocities
from dawf.recipes.chemotaxis import Assay, LinearKernelPrior

TIMES = (0.2, 0.4, 0.6)
STARTS = (-1.0, 1.0)
CLOSE = 0.3  # a Hellinger distance saturates, so larger ones would flatten the rates


class Pair(NamedTuple):
    kinetic: dawf.InverseProblem
    keller_segel: dawf.InverseProblem
    forward_error: float
    """The RMS gap between the two models' predictions, at the true kernel."""


def both_models(
    *,
    epsilon: PositiveFloat,
    initial_data: Literal["isotropic", "flux"],
    dimension: Literal[1, 2] = 1,
    points: PositiveInt = 40,
    dt: PositiveFloat = 0.01,
    length: PositiveFloat | Literal["constant"] = 2.0,
    sensors: PositiveInt = 9,
    noise: PositiveFloat = 0.02,
    data_seed: NonNegativeInt = 0,
) -> Pair:
    """`length` is the correlation length of the kernel. `dt` is fixed, so that only ε changes."""
    box, velocities = (
        Box(dimension=dimension, length=12, points=points),
        Velocities(dimension=dimension),
    )
    unit = 1 / (dimension * velocities.measure)  # the rate at which D = 1
    kernels = LinearKernelPrior(
        box=box,
        rate=(1.6 * unit, 5 * unit),
        bias=(-0.6 * unit, 0.6 * unit),
        length=None if length == "constant" else length,
    )
    assay = Assay(
        kernels=kernels,
        initial=[box.colony(width=0.45, centre=start) for start in STARTS],
        headings=1 + 0.5 * velocities.nodes[:, 0] * (initial_data == "flux"),
        epsilon=epsilon,
        dt=dt,
    )
    columns = {"experiment": assay.experiments, "time": TIMES}
    columns |= dict.fromkeys(box.axes, np.linspace(-2.4, 2.4, sensors))
    design = pd.MultiIndex.from_product(columns.values(), names=columns).to_frame(index=False)
    truth = kernels.prior.draw(seed=data_seed)
    data, other = (
        assay.simulate(design, truth=truth, model=model, noise=noise, seed=data_seed)
        for model in ("keller-segel", "kinetic")
    )
    return Pair(
        # Each posterior is sampled on its own, so that neither leans on the other's model.
        assay.problem(data, model="kinetic", surrogate=False, truth=truth),
        assay.problem(data, model="keller-segel", truth=truth),
        float(np.sqrt(np.mean((data["value"] - other["value"]) ** 2))),  # the noise cancels
    )


def distances(pair: Pair, method: Any, seed: int) -> Any:
    """`kl` is that of the kinetic posterior from Keller–Segel's."""
    kinetic = dawf.run(pair.kinetic, method, seed=seed)
    limit = dawf.run(pair.keller_segel, method, seed=seed + 1)
    found = dawf.distance(pair.kinetic, kinetic, pair.keller_segel, limit)
    usable = found["hellinger"].item() < CLOSE and not found.attrs["warnings"]
    return found.drop_attrs().assign(forward_error=pair.forward_error, usable=usable)
