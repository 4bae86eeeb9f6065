"""How members move and what they predict: the part of a filtering problem that workers need."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from dawf.core.arrays import Array, finite_array
from dawf.core.errors import InputError
from dawf.core.model import Model, batched
from dawf.core.variables import Variable
from dawf.problem.priors.base import ArrayPrior, Prior
from dawf.problem.state_space import StateSpace, keep_within

MATRIX_BATCH = 4096


class Dynamics:
    def __init__(
        self,
        space: StateSpace,
        advance: Any,
        observe: Any,
        observed: Variable | None,
        model_noise: Prior | Callable[[float, float], Prior] | None,
    ) -> None:
        """`observed` describes one time's data, or None for a long table."""
        self.space, self.model_noise = space, model_noise
        self._parts: tuple[Prior | None, Any] = (None, None)
        plain = space.structure == "array" and space.active is None
        [variable, *_] = space.layout.variables.values()
        if callable(advance) and plain:
            self.advance = Model(advance, "advance", space.unpack, variable)
        elif callable(advance):
            pack = functools.partial(space.pack, what="The result of `advance`")
            self.advance = Model(advance, "advance", space.unpack, Variable((space.size,)), pack)
        else:
            self.advance = self._linear(advance, "advance", space.layout.size)

        self.observation_matrix = None
        self.blind: Array | None = None
        """Which observations draw on a masked cell."""
        if callable(observe):
            self.observe = Model(observe, "observe", space.unpack, observed)
        elif observed is None:
            raise InputError("With a long table, `observe` must be a function of (state, rows).")
        else:
            matrix = _whole_state(space, observed) if observe is None else observe
            self.observation_matrix = _matrix(matrix, "observe", observed.size, space)
            self.observe = self._linear(matrix, "observe", observed.size)
            if space.active is not None:
                masked = np.isnan(space.expand(np.zeros(space.size)))
                self.blind = abs(_checked(matrix, "observe")) @ masked > 0

    def noise_between(self, start: float, stop: float) -> Prior | None:
        noise = self.model_noise
        if noise is not None and not isinstance(noise, Prior):
            noise = noise(start, stop)
        if noise is not None and not isinstance(noise, Prior):
            raise InputError(
                "`model_noise` must be a dawf.Gaussian, or a function that returns one."
            )
        return noise

    def noise_size(self, noise: Prior) -> int:
        """How many white numbers a member needs."""
        return sum(size for _, _, size, _ in self._noise_parts(noise))

    def add_noise(self, states: Array, noise: Prior, white: Array) -> Array:
        """`white` is (member, noise_size)."""
        space, used = self.space, 0
        full = space.expand(states).copy()
        for part, span, size, order in self._noise_parts(noise):
            own = np.ascontiguousarray(white[:, used : used + size].reshape(-1, part.size))
            full[:, span] += part.transform(own).reshape(len(states), -1)[:, order]
            used += size
        noisy = space.compress(full)
        if space.bounds is not None:
            keep_within(space.bounds, noisy, states)
        return noisy

    def _noise_parts(self, noise: Prior) -> list[tuple[Prior, slice, int, Any]]:
        """An Independent perturbs the variables that it names. A scalar is drawn for each cell."""
        if self._parts[0] is noise:
            return self._parts[1]
        layout, parts = self.space.layout, []
        named = {"": noise} if isinstance(noise, ArrayPrior) else getattr(noise, "parts", {})
        for name, part in named.items():
            span = layout.spans.get(name) if name else slice(0, layout.size)
            if span is None:
                raise InputError(f"`model_noise` names {name!r}, which is not in the state.")
            cells = span.stop - span.start
            if part.layout.size not in (1, cells):
                raise InputError(
                    f"`model_noise` has {part.layout.size} values, but "
                    f"{name or 'the state'} has {cells}."
                )
            order: Any = slice(None)
            target = layout.variables.get(name or next(iter(layout.variables)))
            if isinstance(part, ArrayPrior) and target and target.size == part.layout.size > 1:
                places = part.variable.label(np.arange(cells).reshape(part.variable.shape))
                if not isinstance(places, np.ndarray):
                    order = np.ravel(target.arrange(places, "`model_noise`")).astype(int)
            parts.append((part, span, part.size * (cells // part.layout.size), order))
        self._parts = noise, parts
        return parts

    def _linear(self, given: Any, role: str, rows: int) -> Model:
        matrix = _matrix(given, role, rows, self.space)
        if role == "advance" and self.space.active is not None:
            matrix = matrix[self.space.active]
        picks = scipy.sparse.issparse(matrix) and (np.diff(matrix.indptr) == 1).all()
        if picks and (matrix.data == 1).all():  # SciPy's overhead would be a third of a small cycle
            product = batched(functools.partial(_pick, matrix.indices), size=MATRIX_BATCH)
        else:
            product = batched(functools.partial(_multiply, matrix), size=MATRIX_BATCH)
        model = Model(product, role, np.asarray, Variable(matrix.shape[:1]))
        model.matrix = matrix
        return model


def _pick(cells: Array, states: Array, *times: float) -> Array:
    return states.take(cells, axis=1)


def _multiply(matrix: Any, states: Array, *times: float) -> Array:
    return states @ matrix.T


def _whole_state(space: StateSpace, observed: Variable) -> Any:
    """The identity, in the order of the data's labels."""
    places = space.layout.split(np.arange(space.layout.size))
    if space.structure == "array":
        [(name, order)] = places.items()
        labelled = space.layout.variables[name].label(order)
    elif all(each.ndim == 0 for each in places.values()):
        labelled = pd.Series({name: int(place) for name, place in places.items()})
    else:
        labelled = np.arange(space.layout.size)
    order = np.ravel(observed.arrange(labelled, "The state")).astype(int)
    return scipy.sparse.eye_array(space.layout.size, format="csr")[order]


def _checked(given: Any, role: str) -> Any:
    if not scipy.sparse.issparse(given):
        return np.atleast_2d(finite_array(given, f"`{role}`, if it is no function,"))
    matrix = scipy.sparse.csr_array(given)
    finite_array(matrix.data, f"The matrix `{role}`")
    return matrix


def _matrix(given: Any, role: str, rows: int, space: StateSpace) -> Any:
    """A matrix on the flat state, without the columns of masked cells."""
    matrix = _checked(given, role)
    if matrix.shape != (rows, space.layout.size):
        raise InputError(
            f"`{role}` has shape {matrix.shape}, but must have shape "
            f"{(rows, space.layout.size)}: a column for each value of the state."
        )
    return matrix if space.active is None else matrix[:, space.active]
