"""The misfit's Hessian at a point, in low rank, from its products with a block Krylov basis."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from dawf.core.arrays import Array
from dawf.core.errors import ModelError
from dawf.core.normals import standard_normal
from dawf.core.protocols import Backend
from dawf.core.randomness import Purpose, generator
from dawf.methods.variational.low_rank import LowRank
from dawf.problem.inverse import InverseProblem

BLOCK = 48
TASK = 8  # directions
WHOLE = 256  # up to this size the Hessian is formed whole
MAX_BASIS_VALUES = 2**27
DIFFERENCE, SINGLE_PRECISION_DIFFERENCE = 1e-5, 3e-3


class Hessian:
    """Gauss-Newton's, given a tangent and noise of a known level. Else differences of gradients."""

    def __init__(self, problem: InverseProblem, white: Array) -> None:
        self.problem, self.white = problem, white
        self.batch = min(TASK, problem.model.batch_size or 1)

    def __reduce__(self) -> tuple[type, tuple[InverseProblem, Array]]:
        return type(self), (self.problem, self.white)

    @np.errstate(all="ignore")
    def times(self, directions: Array) -> Array:
        problem, white = self.problem, self.white[None]
        if problem.misfit and problem.misfit.level is None and self._maps.tangent:
            padded = np.pad(directions, ((0, -len(directions) % self.batch), (0, 0)))
            pushed = np.split(problem.prior.push(white, padded), len(padded) // self.batch)
            weighed = (problem.misfit.precision(self._maps.tangent(each)) for each in pushed)
            back = np.concatenate([self._maps.adjoint(each) for each in weighed])
            return problem.prior.pull(white, back[: len(directions)])
        ahead, behind = (
            problem.evaluate(white + step * directions, gradient=True).gradient
            for step in (self._step, -self._step)
        )
        return (ahead - behind) / (2 * self._step)

    @cached_property
    def _step(self) -> float:
        """A small step would drown in the rounding of a single-precision model."""
        output = self.problem.evaluate(self.white[None] + DIFFERENCE).output
        single = np.array_equal(output, output.astype(np.float32))
        return SINGLE_PRECISION_DIFFERENCE if single else DIFFERENCE

    @cached_property
    def _maps(self) -> Any:
        parameters = self.problem.prior.transform(self.white[None]).repeat(self.batch, axis=0)
        return self.problem.require_derivatives("Laplace").linearized(parameters)[1]


class Curvature(NamedTuple):
    gaussian: LowRank
    missed: float
    """An estimate of the sum of the squared eigenvalues that it leaves out."""
    products: int


def laplace(
    problem: InverseProblem,
    mode: Array,
    tolerance: float,
    max_rank: int,
    seed: int,
    backend: Backend,
) -> Curvature:
    """The basis grows until what it misses is under `tolerance`, so the spectrum sets the rank."""
    hessian, size = Hessian(problem, mode), mode.size

    def times(directions: Array) -> Array:
        tasks = [directions[first : first + TASK] for first in range(0, len(directions), TASK)]
        products = np.concatenate(backend.map(Hessian.times, hessian, tasks))
        if not np.isfinite(products).all():
            raise ModelError("The model fails right beside the mode, so it has no curvature there.")
        return products

    if size <= WHOLE:
        whole = times(np.eye(size))
        values, vectors = scipy.linalg.eigh((whole + whole.T) / 2, driver="evd")
        return Curvature(LowRank.of(mode, values, vectors.T), 0.0, size)

    rng = generator(seed, Purpose.CURVATURE)
    probes = standard_normal(rng, (2 * TASK, size))
    limit = max(BLOCK, min(max_rank, size, MAX_BASIS_VALUES // size))
    basis, projected = np.empty((limit, size)), np.zeros((limit, limit))
    truth, rank, probed = times(probes), 0, np.empty((len(probes), 0))
    block = times(standard_normal(rng, (BLOCK, size)))
    while True:
        new = _orthonormal(block[: limit - rank], basis[:rank], rng)
        span, rank = slice(rank, rank + len(new)), rank + len(new)
        basis[span], block = new, times(new)
        projected[span, :rank] = block @ basis[:rank].T
        projected[: span.start, span] = projected[span, : span.start].T
        probed = np.hstack([probed, probes @ new.T])
        missed = float(
            ((truth - probed @ projected[:rank, :rank] @ basis[:rank]) ** 2).sum()
        ) / len(probes)
        if missed < tolerance or rank == limit:
            values, vectors = scipy.linalg.eigh(projected[:rank, :rank], driver="evd")
            real = np.abs(values) > 1e-12 * np.abs(values).max()
            gaussian = LowRank.of(mode, values[real], vectors[:, real].T @ basis[:rank])
            return Curvature(gaussian, missed, rank + BLOCK + len(probes))


def _orthonormal(block: Array, basis: Array, rng: np.random.Generator) -> Array:
    """Rows that span `block` beyond `basis`. Where it has no more to add, they are random."""
    block = block - (block @ basis.T) @ basis
    size = np.linalg.norm(block, axis=1).max() or 1.0
    block = block / size + 1e-7 / np.sqrt(block.shape[1]) * standard_normal(rng, block.shape)
    for _ in range(2):
        block -= (block @ basis.T) @ basis
        values, vectors = np.linalg.eigh(block @ block.T)
        block = (vectors / np.sqrt(values.clip(min=1e-16 * values[-1]))).T @ block
    return block
