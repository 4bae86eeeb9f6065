"""Hellinger and KL distances between two posteriors, from the gap between their misfits.

With ℓ = log(dμa/dμb), each distance is the mean of a function of ℓ that is never negative and is
quadratic near 0. So nothing cancels, however close the posteriors are.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from dawf.core.arrays import Array
from dawf.stats.convergence import standard_error

NAMES = ("hellinger", "kl", "kl_reverse")
UNKNOWN = np.full(len(NAMES), np.nan)
FAR = 1e9  # stands in for an infinite gap
LEAST_KEPT_SHARE = 0.2  # of the effective sample size, when draws of a alone are reweighed
MAX_TAIL_INDEX = 0.3  # of those weights. From 0.5 on their variance is infinite.
MAX_OVERLAP_ERROR = 0.3  # relative


class Estimate(NamedTuple):
    """`values` and `errors` follow NAMES, and are NaN if the draws overlap too little."""

    values: Array
    errors: Array
    overlap: float
    """1 for equal posteriors, and 0 for separate ones."""


@np.errstate(all="ignore")
def estimate(at_a: Array, at_b: Array | None = None) -> Estimate:
    """From Φb − Φa at the draws of a and, if there are any, of b. Both are (chain, draw)."""
    given = [at_a] if at_b is None else [at_a, at_b]
    share = 0.0 if at_b is None else 0.5  # of b in the mixture that the draws stand for
    finite = at_a[np.isfinite(at_a)]
    centre = np.median(finite) if finite.size else 0.0
    gaps = [(each - centre).clip(-FAR, FAR) for each in given]

    def means(shift: float) -> Array:
        return np.mean([_terms(each + shift, share).mean(axis=(1, 2)) for each in gaps], axis=0)

    # The shift is the log of the ratio of evidences, at which both densities have unit mass.
    lowest, highest = min(map(np.min, gaps)), max(map(np.max, gaps))
    if lowest == highest and finite.size:
        return Estimate(np.zeros(3), np.zeros(3), 1)
    if not finite.size:
        return Estimate(UNKNOWN, UNKNOWN, 0)
    scale = min(1.0, float(np.abs(gaps[0]).mean()) or 1.0)
    shift = brentq(lambda c: means(c)[3], -highest, -lowest, xtol=1e-12 * scale, maxiter=500)
    terms = [_terms(each + shift, share) for each in gaps]
    values, product = means(shift)[:3], float(means(shift)[4])
    overlap = 1 / product if at_b is None else product
    if not (_weights_are_tame(gaps[0], overlap) if at_b is None else _overlap_is_resolved(terms)):
        return Estimate(UNKNOWN, UNKNOWN, overlap)

    # An error in the shift moves each distance by its slope, which adds to a draw's influence.
    slopes = means(shift + 1e-4 * scale) - means(shift - 1e-4 * scale)
    errors = np.linalg.norm(
        [
            [standard_error(each[i] - slopes[i] / slopes[3] * each[3]) for i in range(3)]
            for each in terms
        ],
        axis=0,
    ) / len(terms)
    values[0] = np.sqrt(values[0])
    errors[0] /= 2 * values[0]
    for direction, gap in enumerate(given, start=1):
        if np.isinf(gap).any():  # one posterior has mass where the other has none
            values[direction], errors[direction] = np.inf, 0
    return Estimate(values, errors, overlap)


def _terms(log_ratio: Array, share: float) -> Array:
    """Over the mixture, these average to d², KL(a‖b), KL(b‖a), 0, and the integral of p·q."""
    bounded = log_ratio.clip(-300, 300)
    ratio, excess = np.exp(-bounded), np.expm1(-bounded)
    terms = np.array(
        [
            np.expm1(-bounded / 2) ** 2 / 2,
            log_ratio + excess,
            -log_ratio * ratio - excess,
            excess,
            ratio / (1 - share + share * ratio) if share else ratio**2,
        ]
    )
    return terms / (1 - share + share * ratio)


def _weights_are_tame(gaps: Array, kept_share: float) -> bool:
    """The share kept looks best just when b's tails were missed, so Hill's index is checked too."""
    heaviest = np.sort(gaps, axis=None)[: 1 + int(3 * gaps.size**0.5)]
    return kept_share > LEAST_KEPT_SHARE and heaviest[-1] - heaviest[:-1].mean() < MAX_TAIL_INDEX


def _overlap_is_resolved(terms: list[Array]) -> bool:
    """Each set of draws must reach the other's ground often, and not by a stray draw or two."""
    return all(
        each[4].sum() > 10 and not standard_error(each[4]) > MAX_OVERLAP_ERROR * each[4].mean()
        for each in terms
    )
