"""Joining the MPI ranks of a job, and leaving so that no error can hang it."""

import functools
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any

from dawf.backends.mpi import Mpi
from dawf.backends.mpi_server import Server, portable
from dawf.core.errors import DawfError, InputError
from dawf.core.memory import tune_allocator

LAUNCHER_SIZES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
PATIENCE = 5.0  # seconds that a failed run waits for ranks that are still at work


def on_rank_zero(lead: Callable[[Mpi], Any], tell: Callable[[Any], Any]) -> tuple[bool, Any]:
    """Rank 0 calls `lead`, and the others serve it.

    Returns whether this is rank 0, and there the result, or elsewhere `tell(result)`. An error is
    raised on every rank.
    """
    comm = world()
    if comm.rank:
        tune_allocator(reuse=True)
        return False, Server(comm).serve()

    backend = Mpi(comm)
    try:
        result = lead(backend)
        told = tell(result)
    except BaseException as error:
        shared = portable(error, 0)
        if not backend.dismiss((False, shared), PATIENCE):
            print(
                shared if isinstance(error, DawfError) else traceback.format_exc(),
                file=sys.stderr,
                flush=True,
            )
            comm.Abort(shared.exit_status)
        raise
    backend.dismiss((True, told), float("inf"))
    return True, result


@functools.cache
def world() -> Any:
    try:
        from mpi4py import MPI
        from mpi4py.util import pkl5
    except (ImportError, RuntimeError) as error:
        raise InputError(
            "The MPI backend needs mpi4py and an MPI library. Load your site's MPI, and install "
            f"dawf with its `mpi` extra. ({str(error).splitlines()[0]})"
        ) from None
    launched = next((int(os.environ[name]) for name in LAUNCHER_SIZES if name in os.environ), 1)
    if MPI.COMM_WORLD.size == 1 < launched:
        raise InputError(
            f"The launcher started {launched} processes, but each is in an MPI world of its own. "
            "Use the mpiexec of the MPI that mpi4py loads, or give srun --mpi=pmi2 (MPICH) or "
            "--mpi=pmix (Open MPI)."
        )
    if MPI.COMM_WORLD.size > 1:
        sys.excepthook = functools.partial(_abort, sys.excepthook)
    return pkl5.Intracomm(MPI.COMM_WORLD.Dup())  # for messages over 2 GB


def _abort(show: Callable[..., Any], kind: type, error: BaseException, trace: Any) -> None:
    """A rank that merely exits would wait in MPI for the others, and they for it."""
    from mpi4py.run import set_abort_status

    show(kind, error, trace)
    set_abort_status(getattr(error, "exit_status", 1))
