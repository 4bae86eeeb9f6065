"""A UM-Bridge server as a model."""

import functools
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any

import numpy as np
import pydantic

from dawf.core.arrays import Array, real_array
from dawf.core.errors import InputError, SolveFailed, unknown_name
from dawf.core.settings import Natural, Positive, keywords, validated
from dawf.core.variables import laid_out
from dawf.models.outside.bridge import OUTPUT, Bridge, by_name, split_like
from dawf.models.outside.servers import Servers

Several = Annotated[list[str], pydantic.Field(min_length=1)]
Retries = Annotated[Natural, pydantic.Field(le=100)]


class UMBridge(Bridge):
    """The model `name` on a UM-Bridge server, or on several that serve the same one.

    The parameters listed in `inputs`, by default all, are flattened and joined in that order, then
    cut into the server's input vectors. Its output vectors are joined. `config` goes with every
    request, in a filter with t0 and t1. Gradients are used if the server has them.

    A server that is down, or silent for `timeout` seconds, is passed over. If all are, in the first
    round and `retries` more, the run stops and can be resumed.
    """

    @keywords
    def __init__(
        self,
        *,
        url: str | Sequence[str],
        name: str | None = None,
        config: Mapping[str, Any] | None = None,
        inputs: Sequence[str] | None = None,
        timeout: float = 3600,
        retries: int = 4,
    ) -> None:
        self.servers = Servers(
            validated([url] if isinstance(url, str) else url, Several, "url"),
            validated(timeout, Positive, "timeout"),
            validated(retries, Retries, "retries"),
        )
        self.inputs = validated(inputs, Several | None, "inputs")
        try:
            self.config = json.loads(json.dumps(dict(config or {}), allow_nan=False))
        except (TypeError, ValueError) as error:
            raise InputError(f"`config` must be plain JSON: {error}.") from None
        offered = self.servers.ask("Info", None, "models")
        if name is None and len(offered) != 1:
            raise InputError(f"The server has the models {offered}. Choose one with `name`.")
        self.name = offered[0] if name is None else name
        if self.name not in offered:
            raise InputError(unknown_name("model on the server:", str(name), offered))
        self.support = self._ask("ModelInfo", "support")
        self.input_sizes = self._ask("InputSizes", "inputSizes")
        self.output_sizes = self._ask("OutputSizes", "outputSizes")

    def __call__(self, given: Any, *more: Any) -> Any:
        config = dict(self.config)
        if len(more) == 2:
            config |= {"t0": more[0], "t1": more[1]}
        vectors = self._ask("Evaluate", "output", input=self._vectors(given), config=config)
        joined = np.concatenate([real_array(each, OUTPUT) for each in vectors], axis=None)
        flat = laid_out(joined, (sum(self.output_sizes),), OUTPUT)
        if len(more) == 2 and isinstance(given, Mapping):  # its inputs may end with parameters
            parts = self._parts(given)
            ends = np.cumsum([each.size for each in parts.values()])
            moved = list(parts.items())[: 1 + np.searchsorted(ends, flat.size)]
            return self.finished(split_like(flat, dict(moved)), given, more)
        return self.finished(flat, given, more)

    @property
    def linearize(self) -> Callable[[Any], tuple[Any, ...]]:
        if not self.support.get("Gradient"):
            raise AttributeError("This server has no gradients.")
        return self._linearize

    def _linearize(self, given: Any) -> tuple[Any, ...]:
        tangent = (
            functools.partial(self._tangent, given) if self.support.get("ApplyJacobian") else None
        )
        return self(given), functools.partial(self._adjoint, given), tangent

    def _adjoint(self, given: Any, cotangent: Array) -> Any:
        pieces = _cut(cotangent, self.output_sizes)
        flat = np.concatenate(
            [
                sum(
                    self._derivative("Gradient", given, row, column, size, sens=piece)
                    for row, piece in enumerate(pieces)
                )
                for column, size in enumerate(self.input_sizes)
            ]
        )
        parts = split_like(flat, self._parts(given))
        return parts if isinstance(given, Mapping) else parts["u"]

    def _tangent(self, given: Any, direction: Any) -> Array:
        pieces = self._vectors(direction)
        flat = np.concatenate(
            [
                sum(
                    self._derivative("ApplyJacobian", given, row, column, size, vec=piece)
                    for column, piece in enumerate(pieces)
                )
                for row, size in enumerate(self.output_sizes)
            ]
        )
        return self.finished(flat, given, ())

    def _derivative(
        self, path: str, given: Any, row: int, column: int, size: int, **vector: list[float]
    ) -> Any:
        """One block of the Jacobian, or of its transpose, times a vector."""
        request = {"input": self._vectors(given), "outWrt": row, "inWrt": column, **vector}
        return laid_out(self._ask(path, "output", **request), (size,), f"The answer to {path}")

    def _ask(self, path: str, field: str, **request: Any) -> Any:
        return self.servers.ask(path, {"name": self.name, "config": self.config} | request, field)

    def _parts(self, given: Any) -> dict[str, Array]:
        parts = by_name(given)
        for name in set(self.inputs or ()) - parts.keys():
            raise InputError(unknown_name("parameter in `inputs`:", name, parts))
        return {name: parts[name] for name in self.inputs or parts}

    def _vectors(self, given: Any) -> list[list[float]]:
        parts = self._parts(given)
        flat = np.concatenate(list(parts.values()), axis=None)
        if flat.size != sum(self.input_sizes):
            raise InputError(
                f"The server takes vectors of sizes {self.input_sizes}, but {list(parts)} hold "
                f"{flat.size} values. List the parameters that it takes in `inputs`."
            )
        return _cut(flat, self.input_sizes)


def _cut(values: Array, sizes: list[int]) -> list[list[float]]:
    if not np.isfinite(values).all():
        raise SolveFailed("The model's input has NaN or infinity, which JSON cannot hold.")
    return [each.tolist() for each in np.split(np.ravel(values), np.cumsum(sizes)[:-1])]
