"""Whether a sampler's result can be trusted and, if not, what to change."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from dawf.core.arrays import Array
from dawf.core.protocols import Tables, Verdict
from dawf.stats.columns import read_columns
from dawf.stats.convergence import diagnose
from dawf.stats.evidence import evidence_table, stepping_stone

MAX_R_HAT = 1.05
MIN_ESS = 400
MIN_SWAP_RATE = 0.3
MAX_EVIDENCE_ERROR = 0.5

# These bound the time and memory of the diagnostics, however large the run.
SMALL_VARIABLE = 64
CHECKED_DRAWS = 40_000
CHECKED_VALUES = 160_000  # of a large variable


def diagnostics(
    result: Tables, suspicion: Mapping[str, Array], target_ess: float | None = None
) -> pd.DataFrame:
    """Of the stored draws, by quantity. `suspicion` is the streamed R-hat of every value."""
    most = max(CHECKED_DRAWS, 4 * (target_ess or 0))
    misfit = read_draws(result["sample_stats"]["misfit"], np.zeros(1, int), most)
    columns = {"misfit": misfit[..., 0]}
    for name in filter(result["posterior"].__contains__, suspicion):  # a store keeps no order
        draws = result["posterior"][name]
        chosen = _choose_columns(suspicion[name].ravel(), math.prod(draws.shape[:2]))
        for index, column in zip(
            chosen, np.moveaxis(read_draws(draws, chosen, most), -1, 0), strict=True
        ):
            place = [int(i) for i in np.unravel_index(index, draws.shape[2:])]
            if np.isfinite(column).all() and np.ptp(column) > 0:  # else fixed, or masked
                columns[f"{name}{place or ''}"] = column
    moved = len(columns) > 1
    if np.ptp(columns["misfit"]) == 0 and moved:
        del columns["misfit"]
    table = pd.DataFrame(diagnose(np.stack(list(columns.values()), axis=-1)), list(columns))
    return table if moved else table * np.nan


def short_of_target(table: pd.DataFrame, settings: dict[str, Any]) -> bool:
    """An ESS counts only if the chains agree."""
    ess, r_hat = settings["target_ess"] or MIN_ESS, settings["target_r_hat"] or MAX_R_HAT
    return not (
        table[["ess_bulk", "ess_tail"]].min().min() >= ess and table["r_hat"].max() <= r_hat
    )


def convergence(verdict: Verdict, table: pd.DataFrame, settings: dict[str, Any]) -> None:
    verdict.tables["diagnostics"] = xr.Dataset.from_dataframe(table.rename_axis("quantity"))
    if table["r_hat"].isna().all():
        verdict.warnings.append(
            "The chains have too few distinct draws to be judged. Raise `draws` and `warmup`."
        )
        return
    worst = {"r_hat": table["r_hat"].idxmax()} | table[["ess_bulk", "ess_tail"]].idxmin().to_dict()
    r_hat, bulk, tail = (table.at[row, column] for column, row in worst.items())
    verdict.summary += [
        f"R-hat: at most {r_hat:.3f} ({worst['r_hat']})",
        f"ESS: at least {bulk:.0f} in the bulk ({worst['ess_bulk']}), "
        f"{tail:.0f} in the tails ({worst['ess_tail']})",
    ]
    if r_hat > MAX_R_HAT:
        verdict.warnings.append(
            f"The chains disagree: R-hat is {r_hat:.2f} for {worst['r_hat']}. {_remedy(settings)}"
        )
    elif settings.get("target_ess") or settings.get("target_r_hat"):
        if short_of_target(table, settings):
            verdict.warnings.append("The run reached its cap before its target. Raise `draws`.")
    elif (ess := min(bulk, tail)) < MIN_ESS:
        size = "draws" if "draws" in settings else "particles"
        verdict.warnings.append(
            f"The effective sample size is only {ess:.0f}, and {MIN_ESS} is needed. Raise `{size}` "
            f"to about {settings[size] * math.ceil(1.25 * MIN_ESS / ess)}.{_tempering(settings)}"
        )


def moves(verdict: Verdict, result: Tables, settings: dict[str, Any]) -> None:
    """Acceptance and, with a ladder, swaps and the evidence."""
    ladder = result["ladder"]
    coldest = ladder.isel(rung=-1).mean()
    verdict.summary.append(
        f"Acceptance: {float(coldest['acceptance']):.0%} with a step of "
        f"{float(coldest['step']):.2g}, about the {settings['reference']} reference"
    )
    if "swap_rate" not in ladder:
        verdict.summary.append("Not tempered, so a far mode could have been missed")
        return
    rates, trips = ladder["swap_rate"].values, int(ladder["round_trips"].sum())
    barrier = (1 - rates).sum(axis=1).mean()
    verdict.summary.append(
        f"Swaps: {rates.min():.0%} to {rates.max():.0%} accepted, {trips} round trips, "
        f"summed rejection {barrier:.2f}"
    )
    if (lowest := rates.mean(axis=0).min()) < MIN_SWAP_RATE:
        rungs = max(math.ceil(2 * barrier) + 1, 2 * settings["temperatures"])
        verdict.warnings.append(
            f"The ladder is too short: one swap is rejected {1 - lowest:.0%} of the time, so modes "
            f"may be missed and the evidence may be off. Raise `temperatures` to about {rungs}."
        )
    elif trips < settings["chains"]:
        verdict.warnings.append(
            f"Only {trips} states crossed the ladder and came back, so modes may be missed and "
            "the evidence may be off. Raise `draws`."
        )
    _evidence(verdict, result, settings)


def solves(verdict: Verdict, result: Tables, health: dict[str, Any], in_posterior: int) -> None:
    verdict.summary.append(
        f"Solves: {health['solves']:,}, of which {health['failed_solves']:,} failed"
        + (f", and {cheap:,} of the surrogate" if (cheap := health.get("surrogate_solves")) else "")
    )
    if in_posterior:
        verdict.warnings.append(
            f"{in_posterior:,} proposals for the posterior were rejected because the solve failed "
            f"({result['failures']['message'].values[-1]}). The posterior leaves out such inputs. "
            "If they are plausible, mend the model: the group `failed_inputs` has some."
        )


def _evidence(verdict: Verdict, result: Tables, settings: dict[str, Any]) -> None:
    ladder = result["ladder"]
    energy = read_draws(result["sample_stats"]["energy"], np.arange(settings["temperatures"]))
    log_evidence, error = stepping_stone(energy, ladder["beta"].values)
    # The hottest rung keeps a fresh draw unless its likelihood is zero, so its acceptance rate is
    # the mass of the prior that the ladder covers.
    covered = ladder["acceptance"].values[:, 0].mean()
    tries = settings["chains"] * settings["draws"] * settings["thin"]
    with np.errstate(divide="ignore"):
        log_evidence += np.log(covered)
        error = np.hypot(error, np.sqrt((1 - covered) / (covered * tries)))
    verdict.tables["evidence"] = evidence_table(log_evidence, error)
    verdict.summary.append(f"Log evidence: {log_evidence:.3f} ± {error:.3f}")
    if error > MAX_EVIDENCE_ERROR:
        verdict.warnings.append(
            f"The log evidence is uncertain by {error:.1f}. Raise `draws` and `temperatures`."
        )


def _remedy(settings: dict[str, Any]) -> str:
    advice = "Raise `draws` and `warmup`." if "draws" in settings else "Raise `particles`."
    if settings["reference"] == "prior":
        advice += " Informative data call for a better `reference`."
    return advice + _tempering(settings)


def _tempering(settings: dict[str, Any]) -> str:
    advice = " If the posterior may have several modes, temper: set `temperatures` to 8 or more."
    return advice if settings.get("temperatures") == 1 else ""


def _choose_columns(suspicion: Array, draws: int) -> Array:
    """All of a small variable. Of a large one, the values that look worst and an even spread."""
    if suspicion.size <= SMALL_VARIABLE:
        return np.arange(suspicion.size)
    half = min(SMALL_VARIABLE, max(8, CHECKED_VALUES // draws)) // 2
    worst = np.argsort(-suspicion, kind="stable")[:half]
    return np.union1d(worst, np.linspace(0, suspicion.size - 1, half).astype(int))


def read_draws(draws: xr.DataArray, columns: Array, most: float = CHECKED_DRAWS) -> Array:
    """(chain, draw, column), thinned if there are more than `most` in all."""
    return read_columns(draws, columns, max(most / len(draws), 100))
