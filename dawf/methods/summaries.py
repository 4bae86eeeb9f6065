"""What a report needs of the problem, since it has only the store: the prior, and the fit."""

import numpy as np
import xarray as xr
from scipy.special import ndtr, ndtri

from dawf.core.arrays import Array
from dawf.core.protocols import Backend, Tables, Verdict
from dawf.core.randomness import Purpose, generator
from dawf.core.spread import Spread
from dawf.core.variables import Layout
from dawf.problem.inverse import InverseProblem
from dawf.problem.probe import Probe
from dawf.stats.moments import Moments
from dawf.stats.scores import poor_fit

PRIOR_VALUES = 200_000
PREDICTED_DRAWS = 32
PREDICTED_VALUES = 2**22
STRAY = 7  # standard deviations: by chance, one datum in 400 billion


def prior_quantiles(problem: InverseProblem) -> Tables:
    """Exact, since each value is an increasing function of a Gaussian. They include ±1.96 sd."""
    prior, steps = problem.prior, min(15, PRIOR_VALUES // (5 * problem.parameters.size))
    if not steps:
        return {}
    z = ndtri(0.975) * np.arange(-2 * steps, 2 * steps + 1) / steps
    latent = prior.latent(np.zeros((1, prior.size))) + np.outer(z, prior.latent_variance() ** 0.5)
    with np.errstate(all="ignore"):
        table = problem.parameters.dataset(prior.from_latent(latent), ("prior_share",))
    return {"prior_quantiles": table.assign_coords(prior_share=ndtr(z))}


def fit_draws(problem: InverseProblem) -> int:
    """How many draws the fit to the data rests on."""
    if problem.data is None:
        return 0
    return max(4, min(PREDICTED_DRAWS, PREDICTED_VALUES // problem.data.size))


def spread_rows(posterior: xr.Dataset, layout: Layout, count: int) -> Array:
    """About `count` flat draws, evenly spaced in every chain."""
    chains, length = posterior.sizes["chain"], posterior.sizes["draw"]
    picks = np.unique(np.linspace(length - 1, 0, min(length, -(-count // chains))).astype(int))
    parts = [posterior[name].variable[:count, picks].values for name in layout.variables]
    return np.hstack([each.reshape(each.shape[0] * len(picks), -1) for each in parts])


@np.errstate(all="ignore")
def judge_fit(verdict: Verdict, probe: Probe, parameters: Array, backend: Backend) -> None:
    """Add the model's output over these rows of parameters, and say how well it fits."""
    problem = probe.problem
    if not (problem.misfit and len(parameters)):
        return
    solves = Spread(problem.model, backend, probe.seconds).solve(
        parameters, lambda row: generator(probe.seed, Purpose.DRAW, 2, row)
    )
    solved = np.isfinite(problem.misfit(solves.output, parameters))
    if not solved.any():
        return
    outputs = Moments.of(solves.output[solved].reshape(solved.sum(), -1))
    verdict.tables |= fit_table(problem, outputs, parameters)
    residuals, present = problem.misfit.residuals(outputs.mean[None])[0], problem.misfit.present
    if problem.misfit.level is not None:
        residuals /= problem.misfit.weight
        residuals /= verdict.tables["predicted"]["noise_sd"].values.ravel()[present]
    square, worst = np.mean(residuals**2), np.abs(residuals).argmax()
    verdict.summary.append(f"Fit: residuals of {square**0.5:,.2f} times the noise, in RMS")
    if poor_fit(square, residuals.size):
        verdict.warnings.append(
            f"The model does not fit the data: its residuals are {square**0.5:,.1f} times the "
            "noise, so the intervals may be far too narrow. Check the model, the units, the "
            "prior's range and the noise level."
        )
    elif abs(residuals[worst]) > STRAY and problem.data is not None:
        verdict.warnings.append(
            f"The datum {problem.data.flat[present[worst]]:g} lies {abs(residuals[worst]):.0f} "
            "standard deviations from the model, and may pull the result. Check it."
        )


def fit_table(problem: InverseProblem, outputs: Moments, parameters: Array | None = None) -> Tables:
    assert problem.misfit
    misfit, data = problem.misfit, problem.constants["observed_data"]["data"]
    noise, offset = np.full((2, data.size), np.nan)
    offset[misfit.present] = data.values.ravel()[misfit.present] - misfit.data
    noise[misfit.present] = 1 / misfit.weight
    if misfit.level is not None and parameters is not None:
        noise[misfit.present] = np.sqrt((parameters[:, misfit.level] ** 2).mean(axis=0))
    columns = {
        "mean": outputs.mean + np.nan_to_num(offset),
        "sd": outputs.variance**0.5,
        "noise_sd": noise,
    }
    return {
        "predicted": xr.Dataset(
            {n: data.copy(data=x.reshape(data.shape)) for n, x in columns.items()}
        )
    }
