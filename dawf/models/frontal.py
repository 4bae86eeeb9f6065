"""Multifrontal factorisation K = UᵀD⁻¹U of K = Σ scale[e] · element[e], for one fixed pattern.

A front is a small dense matrix. It sums its children, eliminates the nodes that nothing outside
them touches, and hands the rest to its parent. Fronts are packed as upper triangles, row by row, in
one flat array, and all the index work is done once, in the plan. D is the diagonal of U.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy import uintp

from dawf.core.arrays import Array
from dawf.core.compiled import compiled

# The loops index with unsigned integers, which cannot wrap, and so compile to vector code.
ONE = uintp(1)
# A pivot that cancels to less than this share of its entry has under five digits left.
LEAST_PIVOT = 1e-11


class Plan(NamedTuple):
    fronts: Array
    """For each front: its first row, its size, its pivots, its first move and its last plus one."""
    nodes: Array
    """The node of each row."""
    origins: Array
    """Entry (row, column) of a front is stored at origins[row] + column."""
    moves: Array
    """The places (from, to) by which fronts are added to their parents."""
    entries: Array
    """For each entry of each element: (the element, its place)."""
    values: Array
    length: int


def plan(element: Array, element_nodes: Array, free: int, levels: Sequence[Array]) -> Plan:
    """Elements share the matrix `element`. Nodes from `free` on are held at zero.

    Each level gives every element a label, and those with the same label form a front. The levels
    go from fine to coarse, and the last has a single label.
    """
    uses = np.bincount(element_nodes.ravel())
    fronts: list[list[int]] = []
    front_nodes, front_places, fronts_of = [], [], []
    nodes: list[int] = []
    origins: list[int] = []
    length = 0
    eliminated = np.arange(len(uses)) >= free
    for labels in levels:
        fronts_of.append(len(fronts) + np.unique(labels, return_inverse=True)[1])
        for label in np.unique(labels):
            inside = np.bincount(element_nodes[labels == label].ravel(), minlength=len(uses))
            active, complete = (inside > 0) & ~eliminated, inside == uses
            pivots, rest = np.flatnonzero(active & complete), np.flatnonzero(active & ~complete)
            eliminated[pivots] = True
            size = len(pivots) + len(rest)
            upper = np.triu_indices(size)
            places = np.empty((size, size), int)
            places[upper] = places.T[upper] = length + np.arange(len(upper[0]))
            fronts.append([len(nodes), size, len(pivots), 0, 0])
            front_nodes.append(np.concatenate([pivots, rest]))
            front_places.append(places)
            nodes.extend(front_nodes[-1])
            origins.extend(places.diagonal() - np.arange(size))
            length += len(upper[0])

    def places_in(front: int, some: Array) -> Array:
        """Where the upper triangle of a matrix on `some` nodes lies in a front."""
        local = (some[:, None] == front_nodes[front]).argmax(axis=1)
        return front_places[front][np.ix_(local, local)][np.triu_indices(len(some))]

    entries, values = [], []
    moves: list[tuple[int, int]] = []
    for number, (around, front) in enumerate(zip(element_nodes, fronts_of[0], strict=True)):
        kept = around < free
        entries += [(number, place) for place in places_in(front, around[kept])]
        values.extend(element[np.ix_(kept, kept)][np.triu_indices(kept.sum())])
    parents = dict(
        zip(np.ravel(fronts_of[:-1]).tolist(), np.ravel(fronts_of[1:]).tolist(), strict=True)
    )
    for front, parent in parents.items():
        rest, first = front_nodes[front][fronts[front][2] :], len(moves)
        moves += zip(places_in(front, rest), places_in(parent, rest), strict=True)
        fronts[front][3:] = first, len(moves)
    index = partial(np.array, dtype=np.uint32)
    return Plan(
        index(fronts),
        index(nodes),
        index(origins),
        index(moves),
        index(entries),
        np.array(values),
        length,
    )


@compiled
def factorize(plan: Plan, scales: Array, store: Array) -> bool:
    """Fill `store` (plan.length,) with the factor, and say whether every pivot was sound.

    Each pivot is replaced by its reciprocal.
    """
    entries, moves = plan.entries, plan.moves
    store[:] = 0
    for i in range(len(entries)):
        store[entries[i, 1]] += scales[entries[i, 0]] * plan.values[i]
    for first_row, size, pivots, first_move, end_move in plan.fronts:
        origins = plan.origins[first_row : first_row + size]
        for row in range(uintp(size)):
            diagonal = store[origins[row] + row]
            _update_row(store, origins, uintp(row), uintp(min(row, pivots)))
            if row < pivots:
                pivot = store[origins[row] + row]
                if not LEAST_PIVOT * abs(diagonal) < pivot < np.inf:
                    return False
                store[origins[row] + row] = 1 / pivot
        for i in range(uintp(first_move), uintp(end_move)):
            store[moves[i, 1]] += store[moves[i, 0]]
    return True


@compiled
def _update_row(store: Array, origins: Array, row: uintp, pivots: uintp) -> None:
    """Subtract the first `pivots` rows' share from one row of a front."""
    target, size, k = uintp(origins[row]), uintp(len(origins)), uintp(0)
    # Four rows at a time, since rows are short and the cost is in starting each loop.
    while k + uintp(4) <= pivots:
        k1, k2, k3 = k + ONE, k + uintp(2), k + uintp(3)
        a, b, c, d = origins[k], origins[k1], origins[k2], origins[k3]
        p, q = store[a + row] * store[a + k], store[b + row] * store[b + k1]
        r, s = store[c + row] * store[c + k2], store[d + row] * store[d + k3]
        for j in range(row, size):
            store[target + j] -= (
                p * store[a + j] + q * store[b + j] + r * store[c + j] + s * store[d + j]
            )
        k += uintp(4)
    while k < pivots:
        a = origins[k]
        p = store[a + row] * store[a + k]
        for j in range(row, size):
            store[target + j] -= p * store[a + j]
        k += ONE


@compiled
def solve(plan: Plan, store: Array, x: Array) -> None:
    """Replace the right-hand side `x` by the solution, in the free nodes."""
    local = np.empty(len(x))
    for first_row, size, pivots, _, _ in plan.fronts:
        nodes, origins = plan.nodes[first_row:], plan.origins[first_row:]
        for j in range(size):
            local[j] = x[nodes[j]]
        for k in range(uintp(pivots)):
            origin = origins[k]
            share = local[k] * store[origin + k]
            for j in range(k + ONE, uintp(size)):
                local[j] -= share * store[origin + j]
        for j in range(size):
            x[nodes[j]] = local[j]
    for first_row, size, pivots, _, _ in plan.fronts[::-1]:
        nodes, origins = plan.nodes[first_row:], plan.origins[first_row:]
        for j in range(size):
            local[j] = x[nodes[j]]
        for back in range(uintp(pivots)):
            k = pivots - ONE - back
            origin, total = origins[k], local[k]
            for j in range(k + ONE, uintp(size)):
                total -= store[origin + j] * local[j]
            x[nodes[k]] = local[k] = total * store[origin + k]
