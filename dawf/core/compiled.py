"""How dawf's hot loops are compiled."""

import numba

# Without `nogil`, Dask takes a long task for a dead worker. Reassociation lets sums vectorise,
# and unlike full fast-math it keeps NaN and infinity meaningful.
compiled = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})
fused = numba.njit(cache=True, nogil=True, fastmath={"contract"})
"""For loops whose sums must keep their order."""
