"""The Gaussian likelihood of data, some of which may be missing."""

import math

import numpy as np
import scipy.linalg

from dawf.core.arrays import Array
from dawf.core.compiled import compiled
from dawf.core.errors import InputError, unknown_name
from dawf.core.variables import Variable
from dawf.problem.covariance import cholesky
from dawf.problem.priors.base import Prior
from dawf.problem.priors.gaussian import Gaussian, broadcast


def check_noise(noise: Gaussian, data: Variable) -> tuple[Array, Array]:
    """The flat mean and standard deviation of the noise, laid out as the data are."""
    if not isinstance(noise, Gaussian):
        raise InputError("`noise` must be a dawf.Gaussian, such as dawf.Gaussian(sd=0.1).")
    shape = data.shape
    if noise.cov is None:
        given = {"mean": noise.mean, "sd": noise.sd}
        arranged = {
            n: data.arrange(noise.variable.label(each), "The noise") for n, each in given.items()
        }
        mean, sd = broadcast(arranged, "the noise", shape)
        if not sd.all():
            raise InputError("The noise must have a positive `sd` for every value of the data.")
        return mean.ravel(), sd.ravel()
    if len(noise.cov) != math.prod(shape):
        raise InputError(
            f"The noise `cov` has shape {noise.cov.shape}, but there are {math.prod(shape)} data."
        )
    if cholesky(noise.cov) is None:
        raise InputError("The noise `cov` is not positive definite: it is singular.")
    return noise.mean.ravel(), noise.sd.ravel()


class GaussianMisfit:
    """The negative log-likelihood with its normalising constant, which the evidence needs."""

    def __init__(self, noise: Gaussian, data: Array, labels: Variable, prior: Prior) -> None:
        mean, sd = check_noise(noise, labels)
        self.present = np.flatnonzero(~np.isnan(data))
        self.size, self.complete = data.size, self.present.size == data.size
        self.data = (data.ravel() - mean)[self.present]
        self.weight = 1 / sd[self.present]
        self.factor = self.level = None
        if noise.cov is not None:
            self.factor = cholesky(noise.cov[np.ix_(self.present, self.present)])
        if noise.sd_name:
            self.level = _find_level(noise.sd_name, prior, data.shape)[self.present]
        scales = sd[self.present] if self.factor is None else np.diag(self.factor)
        self.constant = float(np.log(scales * math.sqrt(2 * math.pi)).sum())

    def __call__(self, predicted: Array, parameters: Array) -> Array:
        """`predicted` is (member, *data.shape), and `parameters` is (member, flat)."""
        predicted = self._present(predicted)
        if self.factor is not None:
            return (self._whiten(predicted - self.data) ** 2).sum(axis=1) / 2 + self.constant
        if self.level is not None:
            sd = parameters[:, self.level]
            return (((predicted - self.data) / sd) ** 2 / 2 + np.log(sd)).sum(1) + self.constant
        return _weighted_squares(predicted, self.data, self.weight, self.constant)

    def residuals(self, predicted: Array) -> Array:
        """Of the data that are present, in units of noise of a known level."""
        return self._whiten(self._present(predicted) - self.data)

    def precision(self, change: Array) -> Array:
        """R⁻¹ times a change of the predictions, for noise of a known level."""
        return self._everywhere(self._whiten(self._whiten(self._present(change)), "T"))

    def gradient(self, predicted: Array, parameters: Array) -> tuple[Array, Array | float]:
        """By the predictions, and by the parameters that are noise levels."""
        if self.level is None:
            return self._everywhere(self._whiten(self.residuals(predicted), "T")), 0.0
        sd, direct = parameters[:, self.level], np.zeros(parameters.shape)
        scaled = (self._present(predicted) - self.data) / sd
        np.add.at(direct.T, self.level, ((1 - scaled**2) / sd).T)
        return self._everywhere(scaled / sd), direct

    def _whiten(self, values: Array, trans: str = "N") -> Array:
        if self.factor is None:
            return values * self.weight
        return scipy.linalg.solve_triangular(
            self.factor, values.T, trans, lower=True, check_finite=False
        ).T

    def _present(self, values: Array) -> Array:
        values = values.reshape(len(values), -1)
        return values if self.complete else values.take(self.present, axis=1)

    def _everywhere(self, values: Array) -> Array:
        if self.complete:
            return values
        full = np.zeros((len(values), self.size))
        full[:, self.present] = values
        return full


def _find_level(name: str, prior: Prior, shape: tuple[int, ...]) -> Array:
    """For each datum, where its standard deviation lies in the flat parameter."""
    if name not in prior.layout.spans:
        raise InputError(unknown_name("parameter for the noise `sd`:", name, prior.layout.spans))
    places = prior.layout.split(np.arange(prior.layout.size))[name]
    extremes = prior.transform(np.outer([-4.0, 4.0], np.ones(prior.size)))
    if (extremes[:, places] < 0).any():
        raise InputError(f"{name!r} is the noise `sd`, so its prior must keep it positive.")
    return broadcast({name: places}, "the noise", shape)[0].ravel()


@compiled
def _weighted_squares(predicted: Array, data: Array, weight: Array, constant: float) -> Array:
    misfit = np.empty(len(predicted))
    for member in range(len(predicted)):
        total = 0.0
        for i in range(data.size):
            total += ((predicted[member, i] - data[i]) * weight[i]) ** 2
        misfit[member] = total / 2 + constant
    return misfit
