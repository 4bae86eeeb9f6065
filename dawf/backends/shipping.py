"""Getting a user's problem to a worker, lambdas and notebook functions included."""

import pickle
from typing import Any

import cloudpickle

from dawf.core.errors import InputError


def pack(shared: Any) -> bytes:
    try:
        return cloudpickle.dumps(shared)
    except (TypeError, ValueError, pickle.PicklingError) as error:
        raise InputError(
            f"The problem cannot be sent to workers: {error}. Open files, locks and handles inside "
            "the model function, or run on the serial backend."
        ) from None


def unpack(payload: bytes) -> Any:
    try:
        return pickle.loads(payload)
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"A worker cannot import the model: {error}. Install it on the workers, or call "
            "cloudpickle.register_pickle_by_value on its module."
        ) from None
