"""Getting a user's problem to a worker, lambdas and notebook functions included."""

import pickle
import sys
from typing import Any

import cloudpickle

from dawf.core.errors import InputError


class _JaxPrecision:
    """A worker's JAX would work in single precision, unless it is told before the model loads."""

    def __reduce__(self) -> tuple[Any, ...]:
        jax = sys.modules.get("jax")
        return _set_precision, (bool(jax and jax.config.jax_enable_x64),)


def _set_precision(double: bool) -> None:
    if double:
        import jax

        jax.config.update("jax_enable_x64", True)


def pack(shared: Any) -> bytes:
    try:
        return cloudpickle.dumps((_JaxPrecision(), shared))
    except (TypeError, ValueError, pickle.PicklingError) as error:
        raise InputError(
            f"The problem cannot be sent to workers: {error}. Open files, locks and handles inside "
            "the model function, or run on the serial backend."
        ) from None


def unpack(payload: bytes) -> Any:
    try:
        return pickle.loads(payload)[1]
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"A worker cannot import the model: {error}. Install it on the workers, or call "
            "cloudpickle.register_pickle_by_value on its module."
        ) from None
