"""The kinetic equation and its limit, solved from their definitions with none of dawf's scheme."""

import numpy as np
from scipy.linalg import expm


def tumbling(table, weights):
    """The matrix of f ↦ ∫ K(v, v′)f(v′) − K(v′, v)f(v) dv′."""
    return table * weights - np.diag(weights @ table)


def wavevectors(box):
    along = 2 * np.pi * np.fft.fftfreq(box.points, box.spacing)
    return np.stack(np.meshgrid(*[along] * box.dimension, indexing="ij"), axis=-1)


def exact_kinetic(box, velocities, k0, k1, epsilon, initial, time):
    """The density that f₀, (*grid, direction), leads to when the tables are constant in x."""
    nodes, weights = velocities.nodes, velocities.weights
    modes = np.fft.fftn(initial, axes=range(box.dimension))
    present = np.abs(modes).max(axis=-1) > 1e-13 * np.abs(modes).max()
    streaming = 1j * (wavevectors(box)[present] @ nodes.T)[..., None] * np.eye(len(nodes))
    generator = (tumbling(k0 + epsilon * k1, weights) - epsilon * streaming) / epsilon**2
    modes[present] = np.matvec(expm(time * generator), modes[present])
    return np.fft.ifftn(modes @ weights).real


def exact_keller_segel(box, diffusion, drift, density, time):
    q = wavevectors(box)
    symbol = -np.vecdot(q @ diffusion, q) - 1j * q @ drift
    return np.fft.ifftn(np.fft.fftn(density) * np.exp(time * symbol)).real


def random_tables(velocities, rng, *, parity=False, leading=()):
    """K₀ within [0.2, 0.6] and K₁ within ±0.15. With `parity` they are even and odd in (v, v′)."""
    nodes = velocities.nodes
    k0, k1 = rng.random((2, *leading, len(nodes), len(nodes)))
    k0, k1 = 0.2 + 0.2 * (k0 + k0.mT), 0.15 * (k1 - k1.mT)
    if not parity:
        return k0, k1
    opposite = (nodes @ nodes.T).argmin(axis=1)
    mirrored = (..., *np.ix_(opposite, opposite))
    return (k0 + k0[mirrored]) / 2, (k1 - k1[mirrored]) / 2
