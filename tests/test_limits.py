"""Each input of docs/api.md, just past its limit."""

import functools

import numpy as np
import pytest
from helpers import Linear, short_run

import dawf
from dawf.models import FourierBasis, NavierStokes, ScatteredVelocity, StokesBasis


def nested(depth):
    return functools.reduce(
        lambda p, _: dawf.Independent({"a": p}), range(depth), dawf.Gaussian(sd=1)
    )


def long_forecast():
    problem = Linear().problem()
    dawf.forecast(
        problem, short_run(problem, dawf.ESMDA()), np.arange(10**6 + 1), predict=np.polyval
    )


def scattered():
    points = np.broadcast_to(0.0, (10**8 + 1, 2))
    ScatteredVelocity(basis=FourierBasis(kmax=1, length=1), times=1, points=points, dt=1)


PAST = {
    "20 deep": lambda: nested(21),
    "chains": lambda: dawf.PCN(chains=10_001),
    "temperatures": lambda: dawf.PCN(temperatures=1001),
    "draws": lambda: dawf.PCN(draws=10**9 + 1),
    "warmup": lambda: dawf.PCN(warmup=10**9 + 1),
    "thin": lambda: dawf.MALA(thin=10**9 + 1),
    "leapfrog": lambda: dawf.MALA(leapfrog=10_001),
    "particles": lambda: dawf.SMC(particles=10**7 + 1),
    "iterations": lambda: dawf.MAP(iterations=10**6 + 1),
    "starts": lambda: dawf.MAP(starts=10_001),
    "members": lambda: dawf.ETKF(members=10**8 + 1),
    "lag": lambda: dawf.ETKF(lag=10_001),
    "nodes": lambda: dawf.Slurm(nodes=10_001),
    "1024 workers": lambda: dawf.run(Linear().problem(), dawf.PCN(), backend="dask", workers=1025),
    "10,000,000 points": lambda: dawf.sweep(lambda a: {"b": a}, {"a": range(11)}, replicates=10**6),
    "1,000,000 values": lambda: dawf.sweep(lambda: {"b": ("i", np.zeros(10**6 + 1))}, {}),
    "1,000,000 times": long_forecast,
    "memory": lambda: dawf.run(Linear().problem(), dawf.PCN(chains=10_000, draws=10**9)),
    "20,000": lambda: dawf.Gaussian(cov=np.broadcast_to(0.0, (20_001, 20_001))),
    "kmax": lambda: NavierStokes(kmax=1025, length=1, viscosity=1, dt=1),
    "modes": lambda: StokesBasis(modes=4097, length=1),
    "100,000,000 observations": scattered,
}


@pytest.mark.parametrize("message", PAST)
def test_an_input_past_its_limit_is_refused(message):
    with pytest.raises(dawf.InputError, match=message):
        PAST[message]()
