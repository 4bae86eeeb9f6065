import os
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest
from cluster_tools import CASES, all_cases, assert_undisturbed, finish, mpiexec, run_case, start
from helpers import committed_step, wait_for


@pytest.mark.parametrize("ranks", [1, pytest.param(2, marks=pytest.mark.long), 3])
def test_every_method_gives_the_serial_bits_and_every_rank_the_result(ranks, tmp_path):
    finish(start([*mpiexec(ranks), *all_cases("'mpi'")], tmp_path))
    for case in CASES:
        assert_undisturbed(tmp_path, case)


@pytest.mark.parametrize(
    ("case", "number"), [("sampler", signal.SIGUSR1), ("large-state", signal.SIGTERM)]
)
def test_a_job_signalled_in_the_middle_of_a_solve_finishes_elsewhere_unharmed(
    case, number, tmp_path
):
    marks = tmp_path / "marks"
    seconds = "0.02" if case == "sampler" else "0.2"
    job = start(
        [*mpiexec(3), *run_case(case, "--backend=mpi")], tmp_path, marks, SOLVER_SECONDS=seconds
    )
    wait_for(lambda: committed_step(tmp_path / f"{case}.zarr") > 0 or job.poll() is not None)
    assert len(list(marks.iterdir())) == 3, "every rank should work, rank 0 too"
    ranks = [psutil.Process(int(mark.name)) for mark in marks.iterdir()]
    wait_for(lambda: any(rank.children() for rank in ranks))
    for process in [*(child for rank in ranks for child in rank.children()), *ranks]:
        subprocess.run(["kill", f"-{number}", str(process.pid)], capture_output=True)
    assert finish(job, 75).count("Stopped by") == 1
    finish(start(run_case(case, "--backend=serial"), tmp_path))
    assert_undisturbed(tmp_path, case)


def test_a_signal_that_reaches_a_rank_after_the_stop_changes_nothing(tmp_path):
    marks = tmp_path / "marks"
    job = start([*mpiexec(2), *run_case("sampler", "--backend=mpi")], tmp_path, marks)
    wait_for(lambda: len(list(marks.iterdir())) == 2)
    early, late = (int(mark.name) for mark in marks.iterdir())
    os.kill(early, signal.SIGUSR1)
    assert any("Stopped by SIGUSR1" in line for line in job.stdout)
    with suppress(ProcessLookupError):
        os.kill(late, signal.SIGUSR1)
    finish(job, 75)


SCRIPT = """
import time, dawf
from mpi4py import MPI
rank = MPI.COMM_WORLD.rank
def kernel(*given):
    if rank == {failing} and given[0].position.shape[1] == 1:
        raise KeyError("only here")
    time.sleep({others_sleep} * (given[0].position.shape[1] == 1))
    return given[0], given[0].potential < 0
unit = dawf.Gaussian(sd=1)
problem = dawf.InverseProblem(prior=unit, forward=abs, data=1, noise=unit)
dawf.run(problem, dawf.{method}, backend="mpi")
if rank == 1:
    raise KeyError("only here")
dawf.run(problem, dawf.PCN(), backend="mpi")
"""


@pytest.mark.parametrize(
    ("failing", "others_sleep", "method"),
    [
        (1, 0, "MCMC(kernel=kernel, reference='prior')"),
        (0, 1000, "MCMC(kernel=kernel, reference='prior')"),
        (1, 0, "PCN(draws=9, warmup=0)"),
    ],
    ids=["in a task", "while another rank works on", "between runs"],
)
def test_an_error_on_one_rank_ends_the_job_with_that_error(failing, others_sleep, method, tmp_path):
    script = SCRIPT.format(failing=failing, others_sleep=others_sleep, method=method)
    job = start([*mpiexec(2), sys.executable, "-c", script], tmp_path)
    assert "KeyError: 'only here'" in finish(job, None)
    assert job.returncode


def test_bad_input_is_reported_once(tmp_path):
    command = run_case("sampler", "--backend=mpi", "--set=method.drawz=1")
    assert finish(start([*mpiexec(2), *command], tmp_path), 2).count("Did you mean 'draws'") == 1


def test_without_mpi4py_the_message_names_the_extra(tmp_path):
    (tmp_path / "mpi4py.py").write_text("raise ImportError('No module named mpi4py')")
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    assert "`mpi` extra" in finish(
        start(run_case("sampler", "--backend=mpi"), tmp_path, PYTHONPATH=path), 2
    )
