"""Whether a filter's result can be trusted and, if not, what to change."""

from typing import Any

import numpy as np
from scipy.special import chdtri

from dawf.core.arrays import Array
from dawf.core.protocols import State, Tables, Verdict
from dawf.methods.kalman.cycle import OUTLIER
from dawf.problem.filtering import FilteringProblem

WINDOWS = (5, 20, 100)  # cycles
FALSE_ALARM = 1e-7
MILD_EXCESS = 2.0  # a well-tuned ensemble is often somewhat too narrow
TOO_SMALL, ENOUGH_DATA = 0.2, 50


def judge_filter(result: Tables, settings: dict[str, Any], problem: FilteringProblem) -> Verdict:
    innovation, verdict = result["innovation"], Verdict()
    count, outliers = innovation["count"].values, int(innovation["outliers"].values.sum())
    verdict.summary.append(f"Cycles: {len(count):,}, with {count.sum():,} observations")
    chi_squared, times = innovation["chi_squared"].values[count > 0], problem.times[count > 0]
    if chi_squared.size:
        verdict.summary.append(
            f"Innovations: mean square {chi_squared.mean():.2f} of what was expected, "
            f"{outliers:,} outliers"
        )
    if (stretch := _divergence(chi_squared)) is not None:
        remedy = "Check the model and the noise levels."
        if "members" in settings:
            remedy = "Raise `inflation` or `members`, or localise; then check the noise levels."
        first, last = map(problem.clock.text, times[stretch[[0, -1]]])
        span = (
            f"from time {first} to the end"
            if stretch[-1] == len(times) - 1
            else f"between times {first} and {last}"
        )
        verdict.warnings.append(
            f"The filter diverged {span}: in mean square, its innovations there are "
            f"{chi_squared[stretch].mean():.1f} times what it expects. {remedy}"
        )
    elif outliers > 2 + 1e-4 * count.sum() or (outliers and count.sum() < 1e4):
        fate = "dropped" if settings["drop_outliers"] else "used all the same (see `drop_outliers`)"
        verdict.warnings.append(
            f"{outliers:,} observation(s) lay more than {OUTLIER:g} standard deviations from the "
            f"forecast, and were {fate}. The group `observations` flags them."
        )
    if count.sum() >= ENOUGH_DATA and chi_squared.mean() < TOO_SMALL:
        verdict.warnings.append(
            "The innovations are far smaller than the filter expects, so it makes little use of "
            "the data. Lower the noise, the model noise or the inflation."
        )
    if "scores" in result:
        scores = result["scores"]
        names = [f", {n}" for n in scores["variable"].values] if "variable" in scores else [""]
        late = {
            n: scores[n].values[len(count) // 2 :].mean(axis=0).reshape(-1)
            for n in ("rmse", "spread", "crps")
        }
        verdict.summary += [
            f"Second half{name}: RMSE {rmse:.3g}, spread {spread:.3g}, CRPS {crps:.3g}"
            for name, rmse, spread, crps in zip(names, *late.values(), strict=True)
            if np.isfinite(rmse)
        ]
    return verdict


def report_solves(verdict: Verdict, state: State, repeats: bool) -> None:
    failed = int(state["failed"])
    verdict.summary.append(f"Solves: {int(state['solves']):,}, of which {failed:,} failed")
    if failed:
        verdict.warnings.append(
            f"{failed:,} members failed ({state['failure_message'][0]}) and were replaced from the "
            "survivors, so the result leaves out such states. The group `failures` lists the first."
        )
    verdict.note_repeatability(repeats, int(state["timed_out"]))


def _divergence(chi_squared: Array) -> Array | None:
    """The cycles in any window whose innovations are too large.

    A cycle counts as one degree of freedom, since its innovations may be strongly correlated.
    """
    total, flagged = np.concatenate([[0], chi_squared.cumsum()]), np.zeros(len(chi_squared), bool)
    for window in {min(each, len(chi_squared)) for each in WINDOWS} - {0}:
        limit = max(MILD_EXCESS * window, chdtri(window, FALSE_ALARM))
        if (excessive := total[window:] - total[:-window] > limit).any():
            flagged |= np.convolve(excessive, np.ones(window)) > 0
    flagged &= chi_squared > MILD_EXCESS
    return np.flatnonzero(flagged) if flagged.any() else None
