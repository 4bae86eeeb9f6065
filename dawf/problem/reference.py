"""A Gaussian guess at the posterior, for samplers to move about."""

import numpy as np
from numpy.typing import ArrayLike

from dawf.core.arrays import Array, finite_array
from dawf.core.errors import InputError
from dawf.core.settings import keywords
from dawf.core.threads import one_thread


class Reference:
    """A Gaussian in the prior's white coordinates. A poor one slows a sampler but adds no bias.

    `cov` is one matrix, or a stack (block, k, k) of independent blocks. `indices`, of shape (k,)
    or (block, k), says which coordinates they cover; the rest keep the prior's unit variance.
    """

    @keywords
    def __init__(
        self, *, mean: ArrayLike, cov: ArrayLike, indices: ArrayLike | None = None
    ) -> None:
        self.mean = finite_array(mean, "The `mean` of a Reference").ravel()
        blocks = finite_array(cov, "The `cov` of a Reference")
        if blocks.ndim not in (2, 3) or blocks.shape[-1] != blocks.shape[-2]:
            raise InputError(f"The `cov` of a Reference must be square, not {blocks.shape}.")
        blocks = blocks.reshape(-1, *blocks.shape[-2:])
        self.indices = _check_indices(indices, self.mean.size, blocks.shape[:2])
        if not np.allclose(blocks, blocks.mT, rtol=1e-6, atol=1e-9 * np.abs(blocks).max()):
            raise InputError("The `cov` of a Reference is not symmetric.")
        with one_thread():
            self.variances, self.directions = np.linalg.eigh(blocks)
        if self.variances.min() <= 0:
            raise InputError("The `cov` of a Reference is not positive definite.")


def _check_indices(given: ArrayLike | None, size: int, shape: tuple[int, ...]) -> Array:
    indices = np.arange(size) if given is None else np.asarray(given)
    if indices.size != np.prod(shape) or (indices.ndim == 2 and indices.shape != shape):
        raise InputError(
            f"The `cov` of a Reference has {shape[0]} block(s) of {shape[1]} rows, which does not "
            f"fit {'a `mean`' if given is None else '`indices`'} of shape {indices.shape}."
        )
    if indices.dtype.kind not in "iu" or np.isin(np.arange(size), indices).sum() != indices.size:
        raise InputError(f"The `indices` of a Reference must be distinct integers below {size}.")
    return indices.reshape(shape).astype(np.intp, order="C")
