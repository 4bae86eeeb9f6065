import ctypes
import itertools
import os
import shlex
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import psutil
import pytest
from cluster_tools import (
    PROFILE,
    ROOT,
    assert_undisturbed,
    can_isolate,
    finish,
    need,
    run_case,
    start,
)
from helpers import Linear, assert_same_bits, short_run, wait_for

import dawf
from dawf.backends.local_cluster import local_client
from dawf.store import claim
from dawf.store.journal import Journal

LINEAR = Linear()
QUICK = dawf.PCN(chains=1, draws=8, thin=1, warmup=0)


def test_slow_solves_of_few_chains_use_every_worker_and_give_the_same_bits(tmp_path):
    def problem(seconds):
        def forward(u, rng):
            time.sleep(seconds)
            (tmp_path / str(os.getpid())).touch()
            return np.sin(u) + 0.1 * rng.random(2) if u[0] < 1 else 1 / 0

        unit = dawf.Gaussian(sd=np.ones(2))
        return dawf.InverseProblem(prior=unit, forward=forward, data=[0, 0], noise=unit)

    method = dawf.PCN(chains=2, temperatures=4, draws=8, thin=1, warmup=0)
    with local_client(4) as client:
        assert_same_bits(
            short_run(problem(0.04), method, backend=client), short_run(problem(0), method)
        )
    assert len(list(tmp_path.iterdir())) == 1 + 4


def test_a_worker_that_cannot_import_the_model_says_what_to_do(tmp_path, monkeypatch):
    (tmp_path / "only_here.py").write_text("def forward(u): return u\n")
    with local_client(1) as client:
        monkeypatch.syspath_prepend(tmp_path)
        unit = dawf.Gaussian(sd=1)
        problem = dawf.InverseProblem(
            prior=unit, forward=__import__("only_here").forward, data=0, noise=unit
        )
        with pytest.raises(dawf.InputError, match=r"cannot import the model.*only_here"):
            dawf.run(problem, QUICK, backend=client)


def test_a_solver_killed_alone_is_not_taken_for_a_failure():
    def problem(killed):
        calls = itertools.count()

        def forward(u):
            script = "kill $$" if next(calls) in killed else "sleep 0.002"
            return (
                LINEAR.matrix
                @ u
                * (np.nan if subprocess.run(["sh", "-c", script]).returncode else 1)
            )

        return LINEAR.problem(forward=forward)

    assert_same_bits(short_run(problem({8, 11}), QUICK), short_run(problem(()), QUICK))


def test_a_solver_that_works_is_run_once_for_each_solve():
    calls = itertools.count()

    def forward(u):
        next(calls)
        subprocess.run(["true"], check=True)
        return LINEAR.matrix @ u

    assert short_run(LINEAR.problem(forward=forward), QUICK).attrs["solves"] == next(calls)


@pytest.mark.parametrize("kind", ["sampler", "filter"])
def test_a_solve_that_hangs_is_ended_with_its_children_and_marks_the_run(kind, tmp_path):
    record = tmp_path / "child"

    def solve(u, *times):
        if 0.3 < u < 3 and not record.exists():
            child = subprocess.Popen(["sleep", "1000"])
            record.write_text(str(child.pid))
            child.wait()
        return u

    unit, limited = dawf.Gaussian(sd=1), dawf.time_limited(solve, seconds=1)
    if kind == "sampler":
        problem, method = (
            dawf.InverseProblem(prior=unit, forward=limited, data=1, noise=unit),
            QUICK,
        )
    else:
        problem = dawf.FilteringProblem(initial=unit, advance=limited, data=[1], noise=unit)
        method = dawf.ETKF(members=20)
    record.touch()  # not while the model is being probed
    plan = method.plan(problem, 0)
    record.unlink()
    result = short_run(problem, type("Planned", (), {"plan": lambda *_: plan})())
    assert not result.attrs["reproducible"]
    assert any("1 solves hit their time limit" in message for message in result.attrs["warnings"])
    child = int(record.read_text())
    wait_for(lambda: not psutil.pid_exists(child) or psutil.Process(child).status() == "zombie", 10)


def test_within_its_limit_a_model_is_the_same_and_its_crashes_are_failed_solves():
    matrix = LINEAR.matrix

    def crashes(u):
        return os.kill(os.getpid(), signal.SIGSEGV) if u[0] > 3.2 else matrix @ u

    plain = short_run(LINEAR.problem(forward=lambda u: matrix @ u if u[0] <= 3.2 else 1 / 0), QUICK)
    limited = short_run(LINEAR.problem(forward=dawf.time_limited(crashes, seconds=30)), QUICK)
    np.testing.assert_array_equal(limited["posterior"]["u"], plain["posterior"]["u"])
    assert limited.attrs["reproducible"]
    assert "SIGSEGV" in limited["failures"]["message"].values[0]


@pytest.fixture
def claim_from_afar(tmp_path, monkeypatch):
    monkeypatch.setattr(claim, "SILENCE", 0.5)
    store = tmp_path / "run.zarr"
    short_run(LINEAR.problem(), QUICK, store=store)
    (path := Journal(store).folder / "claim-4").write_text("another-node:1 123 4.56")
    return store, path


def test_a_dead_writer_on_another_node_does_not_block_a_resume(claim_from_afar):
    store, path = claim_from_afar
    assert short_run(LINEAR.problem(), QUICK, store=store).children
    assert not list(path.parent.glob("claim-*"))


def test_a_live_one_does(claim_from_afar):
    store, path = claim_from_afar
    done = threading.Event()
    threading.Thread(
        target=lambda: [os.utime(path) for _ in iter(lambda: done.wait(0.05), True)]
    ).start()
    try:
        with pytest.raises(dawf.InputError, match="Another run is writing"):
            short_run(LINEAR.problem(), QUICK, store=store)
    finally:
        done.set()


def test_a_writer_that_was_taken_for_dead_writes_no_more(tmp_path):
    store, calls = tmp_path / "run.zarr", itertools.count()

    def forward(u):
        if next(calls) == 7:
            (Journal(store).folder / "claim-1").write_text("another-node:1 123 4.56")
        return LINEAR.matrix @ u

    with pytest.raises(dawf.Stopped, match="taken over"):
        short_run(LINEAR.problem(forward=forward), QUICK, store=store)
    assert Journal(store).read().step < 8


FULL_DISK = """
set -e
mount -t tmpfs -o size=2m tmpfs disk
{slow} & run=$!
until [ -e disk/sampler.zarr/_dawf/commit.json ]; do sleep 0.05; done
while kill -0 $run 2>/dev/null; do cat /dev/zero >>disk/filler 2>/dev/null || sleep 0.05; done
wait $run || echo "status $?"
rm disk/filler
SOLVER_MARKS= {slow}
cp -r disk/sampler.zarr .
"""


def test_a_really_full_disk_stops_the_run_and_a_resume_finishes_it(tmp_path):
    need(can_isolate(), "the right to make a namespace")
    (tmp_path / "disk").mkdir()
    command = run_case("sampler", "--backend=serial", out="disk/sampler.zarr")
    script = FULL_DISK.format(slow=shlex.join(map(str, command)))
    output = finish(start(["unshare", "-rm", "sh", "-c", script], tmp_path, tmp_path / "marks"))
    assert "No space left on device" in output
    assert "status 75" in output
    assert_undisturbed(tmp_path, "sampler")


@pytest.mark.long
def test_a_short_soak_loses_nothing():
    subprocess.run(
        [sys.executable, ROOT / "cluster" / "soak.py", "--kills=5"], check=True, timeout=900
    )


def test_a_dry_run_prints_a_script_in_which_names_stay_text(tmp_path):
    out = "$(touch oops) 'a\nb\".zarr"
    command = run_case("sampler", f"--profile={PROFILE}", "--dry-run", verb="submit", out=out)
    script = finish(start(command, tmp_path))
    assert "#SBATCH --signal=B:USR1@120" in script
    assert f"--out={tmp_path / out}" in shlex.split(script.partition("\nexec ")[2])
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("verb", ["run", "submit"])
def test_without_sbatch_the_message_says_where_to_run(verb, tmp_path):
    options = [f"--profile={PROFILE}", *["--backend=slurm"] * (verb == "run")]
    output = finish(
        start(run_case("sampler", *options, verb=verb), tmp_path, PATH=str(tmp_path)), 2
    )
    assert "no `sbatch`" in output


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"queue": "a b\n#SBATCH --x"}, "`queue` cannot be"),
        ({"walltime": "1 hour"}, "`walltime` cannot be"),
        ({"qeue": "a"}, "Did you mean 'queue'"),
        ({"memory": "1GB"}, "need `cores`"),
    ],
)
def test_a_bad_profile_is_refused(fields, message):
    with pytest.raises(dawf.InputError, match=message):
        dawf.Slurm(**fields).completed()


@pytest.mark.parametrize(
    ("walltime", "seconds"),
    [("30", 1800), ("30:10", 1810), ("2:00:05", 7205), ("1-2", 93600), ("1-0:1", 86460)],
)
def test_wall_times_are_read_as_slurm_reads_them(walltime, seconds):
    assert dawf.Slurm(walltime=walltime).seconds == seconds


def test_the_heartbeat_goes_on_while_a_solve_holds_the_gil(tmp_path, monkeypatch):
    monkeypatch.setattr(claim, "HEARTBEAT", 0.05)
    with claim.Claim(tmp_path) as held:
        began = time.time()
        ctypes.PyDLL(None).sleep(2)
        assert held.path.stat().st_mtime > began + 1


@pytest.mark.parametrize("store_is_the_old_one", [True, False])
def test_a_requeued_job_overwrites_only_the_old_run(tmp_path, store_is_the_old_one):
    store = tmp_path / "run.zarr"
    short_run(Linear().problem(), dawf.PCN(draws=10, warmup=0), store=store)
    submitted = Journal(store).mark()
    if not store_is_the_old_one:
        short_run(Linear().problem(), dawf.PCN(draws=20, warmup=0), store=store, overwrite=True)
    command = [sys.executable, "-m", "dawf.app.batch_job", store, submitted, "echo"]
    said = subprocess.check_output(command, env=os.environ | {"SLURM_RESTART_COUNT": "1"})
    assert (b"--overwrite" in said) == store_is_the_old_one
