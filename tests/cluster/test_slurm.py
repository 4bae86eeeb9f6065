import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from cluster_tools import (
    PROFILE,
    SLURM,
    all_cases,
    assert_undisturbed,
    finish,
    need,
    run_case,
    start,
)
from helpers import committed_step, wait_for

from dawf.store.journal import Journal

pytestmark = pytest.mark.xdist_group("slurm")
ON_SLURM = ("--backend=slurm", f"--profile={PROFILE}")


def slurm(*command):
    return subprocess.run(
        [*SLURM, *map(str, command)], capture_output=True, text=True, check=True
    ).stdout


def jobs(state="PENDING,RUNNING,COMPLETING"):
    return slurm("squeue", "--noheader", f"--states={state}", "--format=%i").split()


@pytest.fixture(scope="module", autouse=True)
def cluster():
    need(os.geteuid() == 0 and shutil.which("slurmctld"), "root, and SLURM's daemons installed")
    ours = subprocess.run([*SLURM, "sinfo"], capture_output=True).returncode
    if ours:
        subprocess.run([SLURM[0], "start"], check=True)
    yield
    if ours:
        subprocess.run([SLURM[0], "stop"], check=True)


@pytest.fixture(autouse=True)
def no_job_is_left():
    yield
    try:
        wait_for(lambda: not jobs(), seconds=20)
    finally:
        slurm("scancel", "--user=root")


def profile_with(folder, **changes):
    lines = [line for line in PROFILE.read_text().splitlines() if line.split(" ")[0] not in changes]
    path = folder / "site.toml"
    path.write_text("\n".join([*lines, *(f"{key} = {value}" for key, value in changes.items())]))
    return f"--profile={path}"


def advances(store, process=None):
    before = max(0, committed_step(store))
    wait_for(lambda: committed_step(store) > before or (process and process.poll() is not None))


def test_many_members_and_a_sweep_give_the_serial_bits_on_workers_in_jobs(tmp_path):
    cases = ("many-members", "sweep")  # the tests below run the other two
    profile = "dawf.Slurm(cores=2, memory='2GB', interface='lo')"
    finish(start([*SLURM, *all_cases(profile, cases)], tmp_path))
    for case in cases:
        assert_undisturbed(tmp_path, case)


def test_a_run_survives_its_workers_its_jobs_and_its_driver(tmp_path):
    changes, marks, store = ["problem.cycles=45"], tmp_path / "marks", tmp_path / "large-state.zarr"
    options = ["--backend=slurm", profile_with(tmp_path, cores=1, nodes=2), f"--set={changes[0]}"]
    driver = start(
        [*SLURM, *run_case("large-state", *options)], tmp_path, marks, SOLVER_SECONDS="0.1"
    )

    def workers():
        pids = {int(mark.name) for mark in marks.iterdir()} - {driver.pid}
        return [pid for pid in pids if psutil.pid_exists(pid)]

    wait_for(lambda: len(workers()) == 2)
    listening = slurm("ss", "--listening", "--tcp", "--numeric", "--processes").splitlines()
    assert {line.split()[3].split(":")[0] for line in listening if "python" in line} == {
        "127.0.0.1"
    }
    os.kill(workers()[0], signal.SIGKILL)
    advances(store, driver)
    for pid in workers():
        os.kill(pid, signal.SIGKILL)
    advances(store, driver)
    first = jobs()
    slurm("scancel", first[0])
    wait_for(lambda: len(set(jobs()) - set(first)) == 1 or driver.poll() is not None)
    advances(store, driver)
    assert driver.poll() is None, finish(driver)
    driver.kill()
    assert "being replaced" in finish(driver, -9)
    wait_for(lambda: not jobs(), seconds=5)
    finish(start(run_case("large-state", "--backend=serial", f"--set={changes[0]}"), tmp_path))
    assert_undisturbed(tmp_path, "large-state", *changes)


def test_waiting_is_shown_and_the_users_jobqueue_settings_count(tmp_path):
    settings = {
        "CORES": "1",
        "MEMORY": "1GB",
        "INTERFACE": "lo",
        "JOB_EXTRA_DIRECTIVES": "['--hold']",
    }
    variables = {f"DASK_JOBQUEUE__SLURM__{name}": value for name, value in settings.items()}
    driver = start(
        [*SLURM, *run_case("sampler", "--backend=slurm", "--workers=2")], tmp_path, **variables
    )
    assert any("2 job(s) waiting in the queue (JobHeld" in line for line in driver.stdout)
    slurm("scontrol", "release", jobs()[0])
    finish(driver)  # on the first worker alone
    assert_undisturbed(tmp_path, "sampler")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"queue": '"nowhere"'}, "SLURM rejected the job: sbatch: error: invalid partition"),
        ({"python": '"/bin/false"'}, "give a Python with dawf"),
    ],
)
def test_jobs_that_cannot_work_say_what_to_check(changes, message, tmp_path):
    command = run_case("sampler", "--backend=slurm", profile_with(tmp_path, **changes))
    assert message in finish(start([*SLURM, *command], tmp_path), 2)


def test_separate_worlds_of_one_rank_are_refused(tmp_path):
    command = [*SLURM, "srun", "-n2", "--mpi=none", *run_case("sampler", "--backend=mpi")]
    assert "an MPI world of its own" in finish(start(command, tmp_path), 2)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("backend", ["mpi", pytest.param("dask", marks=pytest.mark.long)])
def test_a_submitted_job_requeues_itself_until_it_is_done(backend, tmp_path):
    folder = tmp_path / 'it\'s a $(touch oops) "folder" %j'
    folder.mkdir()
    out, change = "a b$HOME;.zarr", "method.draws=80"
    options = [f"--profile={PROFILE}", f"--backend={backend}", f"--set={change}", "--overwrite"]
    finish(
        start(
            [*SLURM, *run_case("sampler", *options, verb="submit", out=out)],
            folder,
            tmp_path / "marks",
        )
    )
    [job], store = jobs(), folder / out
    advances(store)
    if backend == "mpi":
        slurm("scancel", "--batch", "--signal=USR1", job)  # as SLURM does before the wall time
    else:
        slurm("scancel", "--full", "--signal=USR1", job)  # the workers and their solvers too
    wait_for(lambda: "Restarts=1" in slurm("scontrol", "show", "job", job) or not jobs())
    reached = committed_step(store)
    wait_for(lambda: not jobs() or (committed_step(store) < reached and pytest.fail("overwritten")))
    log = (folder / f"dawf-{job}.log").read_text()
    assert "Requeueing at step" in log, log
    assert Journal(store).read().finished, log
    assert_undisturbed(folder, "sampler", change, out=out)
    assert not list(tmp_path.rglob("oops"))


def test_a_job_that_makes_no_progress_gives_up(tmp_path):
    command = run_case("sampler", f"--profile={PROFILE}", verb="submit")
    finish(start([*SLURM, *command], tmp_path, tmp_path / "marks", SOLVER_SECONDS="100"))
    [job] = jobs()
    wait_for(lambda: any((tmp_path / "marks").iterdir()))
    slurm("scancel", "--batch", "--signal=USR1", job)
    wait_for(lambda: not jobs())
    assert "made no progress" in (tmp_path / f"dawf-{job}.log").read_text()


@pytest.fixture
def second_host(tmp_path):
    """A Python in a network namespace that a veth link joins to the cluster's."""
    name, python = "dawf-test-node", tmp_path / "remote python"
    subprocess.run(["ip", "netns", "add", name], check=True)
    try:
        slurm("ip", "link", "add", "near", "type", "veth", "peer", "name", "far", "netns", name)
        for prefix, link, end in (([*SLURM, "ip"], "near", 1), (["ip", "-n", name], "far", 2)):
            subprocess.run(
                [*prefix, "address", "add", f"198.18.0.{end}/30", "dev", link], check=True
            )
            for each in (link, "lo"):
                subprocess.run([*prefix, "link", "set", each, "up"], check=True)
        enter = shlex.join(["nsenter", f"--net=/run/netns/{name}", sys.executable])
        python.write_text(f'#!/bin/sh\nexec {enter} "$@"\n')
        python.chmod(0o755)
        yield python
    finally:
        slurm("ip", "link", "delete", "near")
        subprocess.run(["ip", "netns", "delete", name], check=True)


KNOCK = """
import asyncio, sys
from distributed import Security, Worker
async def knock(address, security):
    try:
        await Worker(address, host="198.18.0.2", security=security, death_timeout=1)
        print("joined")
    except Exception:
        print("refused")
asyncio.run(knock("tls://" + sys.argv[1], Security.temporary()))
asyncio.run(knock("tcp://" + sys.argv[1], None))
"""


def test_workers_on_another_host_join_with_the_credentials_and_not_without(second_host, tmp_path):
    links = {"interface": '"far"', "scheduler_interface": '"near"', "python": f'"{second_host}"'}
    profile = profile_with(tmp_path, directives='["--hold"]', **links)
    driver = start([*SLURM, *run_case("large-state", "--backend=slurm", profile)], tmp_path)
    wait_for(jobs)
    listening = slurm("ss", "--listening", "--tcp", "--numeric").split()
    [address] = [word for word in listening if word.startswith("198.18.0.1:")]
    knocked = subprocess.run(
        [second_host, "-c", KNOCK, address], capture_output=True, text=True, timeout=60
    )
    assert knocked.stdout.split() == ["refused", "refused"], knocked.stderr
    slurm("scontrol", "release", jobs()[0])
    finish(driver)
    assert_undisturbed(tmp_path, "large-state")
    assert "198.18.0.2" in next(Path(tmp_path, "large-state-logs").iterdir()).read_text()
