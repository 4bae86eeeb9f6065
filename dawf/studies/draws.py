"""The draws of a finished run, read a piece at a time as rows of flat parameters."""

import math

import numpy as np
import xarray as xr

from dawf.core.arrays import Array, same
from dawf.core.errors import InputError
from dawf.core.protocols import Tables
from dawf.core.settings import Count, validated
from dawf.core.variables import Layout
from dawf.methods.summaries import prior_quantiles
from dawf.problem.inverse import InverseProblem

APPROXIMATE = {"MAP": "a Laplace approximation", "ESMDA": "ES-MDA's approximation"}


class Draws:
    """Row r is draw r // chains of chain r % chains, so that a piece is one stretch of a store."""

    def __init__(self, table: xr.Dataset, layout: Layout, most: int | None = None) -> None:
        """`table` holds the variables of `layout` along chain and draw, thinned here to `most`."""
        self.chains, length = table.sizes["chain"], table.sizes["draw"]
        most = self.chains * length if most is None else validated(most, Count, "draws")
        self.thinning = slice(None, None, math.ceil(length / max(1, most // self.chains)))
        self.arrays = []
        for name, variable in layout.variables.items():
            if name not in table or table[name].shape[2:] != variable.shape:
                raise InputError(
                    f"The result is not of this problem: it has no {name!r} of shape "
                    f"{variable.shape}."
                )
            self.arrays.append(table[name].variable[:, self.thinning])
        self.length = self.arrays[0].shape[1]
        self.rows = self.chains * self.length

    @classmethod
    def of_posterior(
        cls, result: xr.DataTree, problem: InverseProblem, most: int | None
    ) -> "Draws":
        if "posterior" not in result.children or not result["posterior"].sizes["draw"]:
            raise InputError("The result holds no posterior draws.")
        draws = cls(result["posterior"].to_dataset(), problem.parameters, most)
        require_same(result, prior_quantiles(problem), "prior")
        return draws

    def read(self, start: int, stop: int) -> Array:
        first, last = start // self.chains, math.ceil(min(stop, self.rows) / self.chains)
        pieces = (each[:, first:last].values.swapaxes(0, 1) for each in self.arrays)
        rows = np.hstack([each.reshape((last - first) * self.chains, -1) for each in pieces])
        return rows[start - first * self.chains : stop - first * self.chains]

    def by_chain(self, rows: Array) -> Array:
        return rows.reshape(-1, self.chains, *rows.shape[1:]).swapaxes(0, 1)


def require_same(result: xr.DataTree, own: Tables, what: str) -> None:
    """Refuse a result that has stored other values in one of these groups."""
    for group in own.keys() & result.children.keys():
        stored = result[group].to_dataset()
        for name, each in own[group].items():
            if name not in stored or not same(np.atleast_2d(stored[name]), np.atleast_2d(each)):
                raise InputError(f"A result is not of its problem: it was run with another {what}.")


def doubts(result: xr.DataTree, name: str) -> list[str]:
    """Why what is computed from these draws may not hold for the posterior."""
    found = [f"{name} warned: {each}" for each in result.attrs.get("warnings", ())]
    if kind := APPROXIMATE.get(result.attrs.get("method", {}).get("name")):
        found.append(
            f"{name} is {kind}, which is the posterior only for a linear Gaussian problem. "
            "Otherwise use PCN, MALA or SMC."
        )
    if "dawf_format" in result.attrs and "summary" not in result.attrs:
        found.append(f"{name} is not finished, so its convergence has not been checked.")
    return found
