"""What local workers would each import. The fork server does it once, before they are made."""

import gc

import dawf.backends.dask_worker
import dawf.methods.kalman.methods
import dawf.methods.mcmc.methods
import dawf.studies.points  # noqa: F401
from dawf.core.normals import standard_normal
from dawf.core.randomness import Purpose, generator

standard_normal(generator(0, Purpose.DRAW), (1,))  # Numba sets itself up at its first call
gc.freeze()
