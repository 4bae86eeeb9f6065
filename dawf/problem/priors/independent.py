"""Several named parameters."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dawf.core.arrays import Array
from dawf.core.errors import InputError
from dawf.core.variables import Layout, Variable, check_name
from dawf.problem.priors.base import ArrayPrior, Prior
from dawf.problem.priors.marginal import as_prior

MAX_NESTING = 20


class Independent(Prior):
    """Named parameters, each a SciPy distribution or a dawf prior. The model gets a mapping.

    The white coordinates are those of the parts, in order. The variables of a nested Independent
    are named "outer.inner".
    """

    def __init__(self, parts: Mapping[str, Any]) -> None:
        if not isinstance(parts, Mapping) or not parts:
            raise InputError("Independent takes a mapping from names to priors, with at least one.")
        self.parts = {check_name(name): as_prior(part, name) for name, part in parts.items()}
        self.depth: int = 1 + max(getattr(part, "depth", 0) for part in self.parts.values())
        if self.depth > MAX_NESTING:
            raise InputError(f"Independent priors can be nested at most {MAX_NESTING} deep.")
        variables: dict[str, Variable] = {}
        for name, part in self.parts.items():
            for inner, variable in part.layout.variables.items():
                full_name = name if isinstance(part, ArrayPrior) else f"{name}.{inner}"
                if full_name in variables:
                    raise InputError(f"Two parameters are named {full_name!r}.")
                variables[full_name] = variable
        self.layout = Layout(variables)
        self.size = sum(part.size for part in self.parts.values())
        self._white = self._spans([part.size for part in self.parts.values()])
        self._flat = self._spans([part.layout.size for part in self.parts.values()])

    def transform(self, white: Array) -> Array:
        pieces = [part.transform(white[:, span].copy()) for _, part, span in self._white]
        return np.concatenate(pieces, axis=1)

    def latent(self, white: Array) -> Array:
        return np.hstack([part.latent(white[:, span].copy()) for _, part, span in self._white])

    def from_latent(self, latent: Array) -> Array:
        return np.hstack([part.from_latent(latent[:, span].copy()) for _, part, span in self._flat])

    def slope(self, latent: Array) -> Array:
        slopes = np.empty(latent.shape)
        for _, part, span in self._flat:
            slopes[:, span] = part.slope(latent[:, span].copy())
        return slopes

    def latent_adjoint(self, cotangent: Array) -> Array:
        return np.hstack([part.latent_adjoint(cotangent[:, span]) for _, part, span in self._flat])

    def latent_variance(self) -> Array:
        return np.hstack([part.latent_variance() for part in self.parts.values()])

    def support(self) -> Array:
        return np.hstack([part.support() for part in self.parts.values()])

    def unpack(self, flat: Array) -> dict[str, Any]:
        return {name: part.unpack(flat[..., span]) for name, part, span in self._flat}

    def _spans(self, sizes: list[int]) -> list[tuple[str, Prior, slice]]:
        ends = np.cumsum(sizes).tolist()
        return [
            (name, part, slice(end - size, end))
            for (name, part), size, end in zip(self.parts.items(), sizes, ends, strict=True)
        ]
