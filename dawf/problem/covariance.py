"""Square roots of dense covariance matrices."""

import numpy as np
import scipy.linalg

from dawf.core.arrays import Array
from dawf.core.errors import InputError
from dawf.core.memory import require_memory
from dawf.core.threads import one_thread

MAX_DENSE_SIZE = 20_000
ROUNDING = 1e-10


def check_dense_size(size: int, remedy: str) -> None:
    what = f"A dense covariance of {size:,} values"
    if size > MAX_DENSE_SIZE:
        raise InputError(f"{what} is past the limit of {MAX_DENSE_SIZE:,}. {remedy}")
    require_memory(5 * 8 * size**2, what, remedy)


def cholesky(cov: Array) -> Array | None:
    """The lower factor, or None unless `cov` is positive definite by more than rounding."""
    try:
        with one_thread():
            factor = scipy.linalg.cholesky(cov, lower=True, check_finite=False)
    except scipy.linalg.LinAlgError:
        return None
    return factor if (np.diag(factor) ** 2 > 1e-3 * ROUNDING * np.diag(cov)).all() else None


def square_root(cov: Array, what: str) -> Array:
    """A unique S with S Sᵀ = `cov`, which may be singular."""
    # Judged as correlations, a variable in small units is not lost in the rounding of a large one.
    sd = np.sqrt(np.abs(np.diag(cov)))
    scale = np.where(sd > 0, sd, 1)
    correlation = cov / scale / scale[:, None]
    if not scipy.linalg.issymmetric(correlation, atol=1e-6):
        raise InputError(f"{what} is not symmetric.")
    if (factor := cholesky(correlation)) is not None:
        return sd[:, None] * factor
    with one_thread():
        values, vectors = scipy.linalg.eigh(correlation, driver="evd")
        if values[0] < -100 * ROUNDING * max(values[-1], 1):
            raise InputError(
                f"{what} is not positive definite, nor semi-definite: as a correlation matrix it "
                f"has the eigenvalue {values[0]:.3g}."
            )
        kept = values > 1e-4 * ROUNDING * values[-1]
        return sd[:, None] * ((vectors[:, kept] * np.sqrt(values[kept])) @ vectors[:, kept].T)
