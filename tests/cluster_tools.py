"""Running the study in tests/cluster/study on real launchers, each in a network of its own."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import DAWF, assert_same_bits, short_run

import dawf
from dawf.app.pipeline import Pipeline

ROOT = Path(__file__).resolve().parents[1]
STUDY = ROOT / "tests" / "cluster" / "study"
CASES = ("sampler", "many-members", "large-state", "sweep")
MPIEXEC = Path(sys.executable).with_name("mpiexec")
SLURM = [ROOT / "cluster" / "test-slurm", "exec"]
PROFILE = ROOT / "cluster" / "one-node.toml"

# MPI launchers listen on every interface.
ISOLATED = [
    "unshare",
    "--map-root-user",
    "--net",
    "sh",
    "-c",
    'ip link set lo up && exec "$@"',
    "sh",
]

# Runs all the cases in one launch, as a user's script would.
ALL_CASES = """
import sys, warnings, dawf
from dawf.app.pipeline import Pipeline
warnings.simplefilter("ignore")
backend = {backend}
for case in {cases}:
    pipeline = Pipeline.load(f"{study}/{{case}}.toml")
    result = dawf.run(
        pipeline.problem(), pipeline.method, store=f"{{case}}.zarr", backend=backend,
        pipeline=pipeline.record,
    )
    assert result.children
"""


def need(available, what):
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"This test needs {what}.")


@functools.cache
def can_isolate():
    return shutil.which("unshare") and not subprocess.run([*ISOLATED, "true"]).returncode


def mpiexec(ranks):
    need(MPIEXEC.exists() and can_isolate(), "mpiexec, and the right to make a network namespace")
    return [*ISOLATED, MPIEXEC, "-launcher", "fork", "-n", str(ranks)]


def all_cases(backend, cases=CASES):
    return [sys.executable, "-c", ALL_CASES.format(backend=backend, cases=cases, study=STUDY)]


def run_case(case, *options, verb="run", out=None):
    return [*DAWF, verb, STUDY / f"{case}.toml", f"--out={out or f'{case}.zarr'}", *options]


def start(command, folder, marks=None, **variables):
    """In a process group of its own. With `marks`, the solver is a slow outside program."""
    if marks:
        marks.mkdir(exist_ok=True)
        variables["SOLVER_MARKS"] = str(marks)
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(
        command, cwd=folder, env=os.environ | variables, start_new_session=True, **options
    )


def finish(process, status=0):
    try:
        output, _ = process.communicate(timeout=150)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, 9)
        pytest.fail(f"It hung:\n{process.communicate()[0]}")
    assert status is None or process.returncode == status, output
    return output


@functools.cache
def undisturbed(case, *changes):
    pipeline = Pipeline.load(str(STUDY / f"{case}.toml"), changes)
    return short_run(pipeline.problem(), pipeline.method, pipeline=pipeline.record)


def assert_undisturbed(folder, case, *changes, out=None):
    assert_same_bits(dawf.open(folder / (out or f"{case}.zarr")), undisturbed(case, *changes))
