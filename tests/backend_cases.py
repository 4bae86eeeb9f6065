"""Runs that must give the same bits wherever they run. They are defined by value, for workers."""

import numpy as np
import scipy.sparse
from scipy import stats

import dawf
from dawf.models import Lorenz96


def ring(size, cycles=4, spacing=1, batch=5, hook=None):
    """A stochastic Lorenz-96 in which a few members fail."""
    model = Lorenz96()

    def advance(states, start, stop, rng):
        if hook:
            hook(stop)
        moved = model(states, start, stop) + 0.05 * rng.standard_normal(states.shape)
        return np.where(rng.random((len(states), 1)) < 0.02, np.nan, moved)

    parts = {
        "initial": dawf.Gaussian(mean=np.full(size, 2.0), sd=1),
        "observe": scipy.sparse.eye_array(size, format="csr")[::spacing],
        "noise": dawf.Gaussian(sd=1),
        "model_noise": dawf.Gaussian(sd=0.05),
        "times": 0.05 * np.arange(1, cycles + 1),
    }
    twin = dawf.twin(advance=model, **parts)
    advance = dawf.batched(advance, size=batch)
    return dawf.FilteringProblem(advance=advance, data=twin.data, truth=twin.truth, **parts)


def many_members(**options):
    method = dawf.EnKF(members=9000, rotate=True, relaxation=0.2, lag=1, keep=["ensemble"])
    return ring(30, batch=100, **options), method


def large_state(**options):
    method = dawf.ETKF(members=24, inflation=1.02, lag=1, lead_times=0.05, keep=["members"])
    return ring(12_000, spacing=300, **options), method


def localised(**options):
    localization = dawf.Localization(half_width=3, period=30_000)
    return ring(30_000, spacing=4, **options), dawf.ETKF(members=20, localization=localization)


def small_filter(**options):
    return ring(10, **options), dawf.ETKF(members=20, lag=2, lead_times=0.05, keep=["ensemble"])


def smoother():
    problem = dawf.InverseProblem(
        prior=dawf.Independent({"u": dawf.Gaussian(sd=np.ones(30_000)), "a": stats.lognorm(0.2)}),
        forward=lambda p: (p["a"] * p["u"][:5], {"top": p["u"].max()}),
        data=np.ones(5),
        noise=dawf.Gaussian(sd=1),
    )
    return problem, dawf.ESMDA(members=20, iterations=2)
