"""Problems whose models take a set time, and keep count of it."""

import time

import numpy as np
import scipy.sparse

import dawf

SPENT = [0.0]
"""The seconds inside the models of this process: the bare solves."""


def lasting(seconds, function):
    def slowed(*args):
        began = time.perf_counter()
        result = function(*args)
        while time.perf_counter() < began + seconds:
            pass
        SPENT[0] += time.perf_counter() - began
        return result

    return slowed


def inverse(*, size: int = 7, data: int = 23, seconds: float = 1e-3, derivatives: bool = False):
    rng = np.random.default_rng(3)
    matrix = rng.standard_normal((data, size)) / np.sqrt(size)
    forward = lasting(seconds, lambda u: matrix @ np.tanh(u))
    if derivatives:
        adjoint = lasting(seconds, lambda u, v: (v @ matrix) / np.cosh(u) ** 2)
        forward = dawf.differentiable(forward, adjoint=adjoint)
    return dawf.InverseProblem(
        prior=dawf.Gaussian(sd=np.full(size, 0.7)),
        forward=forward,
        data=forward(rng.normal(0, 0.7, size)) + rng.normal(0, 0.3, data),
        noise=dawf.Gaussian(sd=0.3),
    )


def filtering(*, cycles: int, size: int = 37, spacing: int = 1, seconds: float = 1e-3):
    """Every `spacing`th variable is observed: by a sparse matrix, or if all, a dense."""
    rng, observe = np.random.default_rng(3), scipy.sparse.eye_array(size, format="csr")[::spacing]
    return dawf.FilteringProblem(
        initial=dawf.Gaussian(sd=np.ones(size)),
        advance=lasting(seconds, lambda x, start, stop: 0.9 * x[::-1]),
        model_noise=dawf.Gaussian(sd=0.4),
        observe=observe.toarray() if spacing == 1 else observe,
        data=rng.standard_normal((cycles, observe.shape[0])),
        noise=dawf.Gaussian(sd=1),
    )


def point(*, number: int, seconds: float = 1e-3):
    return lasting(seconds, lambda: {"value": 1 / (1 + number)})


def measure(problem, method, seed):
    return problem()
