import os
import shutil
import signal
import sys
from types import SimpleNamespace

import numpy as np
import outside_cases as cases
import pandas as pd
import psutil
import pytest
import xarray as xr
from cluster_tools import ROOT, finish, mpiexec, start
from distributed import Client, LocalCluster
from helpers import short_run, wait_for
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import dawf

UNIT = dawf.Gaussian(sd=1)
IMPORTABLE = {"PYTHONPATH": f"{ROOT / 'tests'}{os.pathsep}{cases.HERE}"}
BAD_POINT = np.array([[2.0, 0]])


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return cases.build(tmp_path_factory.mktemp("my solver"))


@pytest.fixture
def places(tmp_path):
    (tmp_path / "scratch").mkdir()
    return {"scratch": tmp_path / "scratch", "failed": tmp_path / "failed"}


def strays(mark):
    commands = (each.info["cmdline"] or [] for each in psutil.process_iter(["cmdline"]))
    return [each for each in commands if str(mark) in each]


def test_a_c_program_and_a_server_give_pythons_posterior_on_dask(built):
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    cluster = LocalCluster(n_workers=1, threads_per_worker=2, **addresses)
    with cluster, Client(cluster, set_as_default=False) as client:
        cases.compare(built, client)


def test_a_c_program_and_a_server_give_pythons_posterior_on_mpi(built, tmp_path):
    code = f"import outside_cases; outside_cases.compare({str(built)!r}, 'mpi')"
    finish(start([*mpiexec(2), sys.executable, "-c", code], tmp_path, **IMPORTABLE))


@pytest.mark.parametrize("fault", ["crash", "exit", "garbage", "nan", "short", "silence"])
def test_a_solver_that_goes_wrong_gives_no_number_and_keeps_a_few_folders(fault, built, places):
    found = cases.posterior(cases.program(built, fault, keep_failed=2, **places))
    assert found.equals(cases.posterior(cases.failing_curve))
    assert not found.equals(cases.posterior(cases.curve))
    assert sorted(each.name for each in places["failed"].iterdir()) == ["solve-0", "solve-1"]
    assert float((places["failed"] / "solve-1/input.txt").read_text().split()[0]) > 1.3
    assert not list(places["scratch"].iterdir())


@pytest.mark.parametrize(("fault", "seconds"), [("hang", 1), ("daemon", None)])
def test_nothing_outlives_its_solve(fault, seconds, built, places, tmp_path):
    model = cases.program(built, fault, tmp_path / "mark", seconds=seconds, **places)
    errors = cases.problem(model).evaluate(BAD_POINT).errors
    assert [each.timed_out for each in errors.values()] == [True] * (fault == "hang")
    assert not strays(tmp_path / "mark")


@pytest.mark.parametrize(
    "number", [signal.SIGKILL, pytest.param(signal.SIGINT, marks=pytest.mark.long)]
)
def test_nothing_outlives_the_process_that_asked_for_the_solve(number, built, places, tmp_path):
    mark = tmp_path / "mark"
    code = f"""if True:
        import dawf
        dawf.Executable(
            command=["./solver", "hang", {str(mark)!r}], arrays={{"input.txt": "u"}},
            folder={str(built)!r}, scratch={str(places["scratch"])!r},
        )([2, 1])"""
    process = start([sys.executable, "-c", code], tmp_path)
    wait_for(mark.exists)
    assert len(strays(mark)) == 2
    os.killpg(process.pid, number)
    finish(process, None)
    wait_for(lambda: not strays(mark) and not list(places["scratch"].iterdir()))


@pytest.mark.long
@pytest.mark.parametrize("victim", ["driver", "worker"])
def test_nothing_outlives_a_killed_run_on_dask(victim, built, tmp_path):
    mark = tmp_path / "mark"
    code = f"""if True:
        import outside_cases as cases
        model = cases.program({str(built)!r}, "hang", {str(mark)!r})
        cases.posterior(model, backend="dask", workers=2, seed=1)"""
    process = start([sys.executable, "-c", code], tmp_path, **IMPORTABLE)
    try:
        wait_for(mark.exists)
        family = psutil.Process(process.pid).children(recursive=True)
        solvers = [each for each in family if str(mark) in each.cmdline()]
        worker = solvers[0].parent().parent()
        assert worker.pid != process.pid
        (worker if victim == "worker" else process).kill()
        wait_for(lambda: not solvers[0].is_running())
    finally:
        process.kill()
    wait_for(lambda: not strays(mark))
    finish(process, None)


@pytest.mark.parametrize("fault", ["killed", "full", "no room", "gone"])
def test_a_cause_from_outside_stops_the_run_and_is_no_rejection(
    fault, built, places, tmp_path, monkeypatch
):
    folder = shutil.copytree(built, tmp_path / "copy")
    problem = cases.problem(cases.program(folder, fault, **places))
    if fault == "no room":
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    if fault == "gone":
        (folder / "solver").unlink()
    with pytest.raises(dawf.Stopped):
        problem.evaluate(BAD_POINT)


def test_a_script_that_hides_one_kill_is_tried_again(tmp_path):
    script = 'test -e "$0" && echo 7 || { touch "$0"; exit 1; }'
    assert dawf.Executable(command=["sh", "-c", script, tmp_path / "once"])(0) == 7


def test_a_model_that_always_fails_shows_its_log_and_its_folder(built, places):
    model = cases.program(built, "exit", **places)
    prior = dawf.Independent({"a": dawf.Gaussian(mean=9, sd=1), "b": UNIT})
    problem = dawf.InverseProblem(prior=prior, forward=model, data=dawf.read_data(cases.TABLE))
    report = problem.evaluate(BAD_POINT).errors[0].report
    assert "exit status 3: no convergence" in report
    assert str(places["failed"] / "solve-0") in report


@pytest.mark.parametrize(
    "options",
    [
        {"command": ["true"], "arrays": {"state.txt": "u"}},
        {"command": ["true"], "files": ["state.txt"]},
        {"command": ["ln", "-s", "{{ here }}/state.txt"]},
    ],
)
def test_an_output_that_was_there_before_is_not_read(options, tmp_path):
    (tmp_path / "state.txt").write_text("1\n")
    with pytest.raises(dawf.SolveFailed, match=r"state\.txt"):
        dawf.Executable(output="state.txt", folder=tmp_path, **options)(1.0)


@pytest.mark.parametrize("suffix", ["txt", "csv", "npy", "bin", "nc"])
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=6, max_size=6))
def test_a_state_comes_back_through_files_to_the_bit(suffix, values):
    files = {"arrays": {f"in/a.{suffix}": "u"}, "output": f"b.{suffix}", "keep_failed": 0}
    model = dawf.Executable(command=["cp", f"in/a.{suffix}", f"b.{suffix}"], **files)
    state = np.reshape(values, (2, 3))
    np.testing.assert_array_equal(model(state, 0.0, 1.0), state)


def test_arguments_meet_no_shell(tmp_path):
    text = "$(touch x); `touch y` > z *"
    script = 'printf %s "$0" > "$1"; echo 1'
    dawf.Executable(command=["sh", "-c", script, text, tmp_path / "seen"])(0)
    assert (tmp_path / "seen").read_text() == text


@pytest.mark.parametrize(
    ("text", "output", "expected"),
    [
        ("# run 7\ntime,b,a\n0,9,9\n1,2,1\n2,4,3\n", "out.csv", [[1, 2], [3, 4]]),
        ("time;a;note;b;\n1;1;ok;2;\n \n2;3;ok;4;\n;;;;\n", "out.csv", [[1, 2], [3, 4]]),
        ("t,p,q\n1,2,1\n2,4,3\n", "out.csv:q,p", [[1, 2], [3, 4]]),
        ("9 1.0D+00 2\n9 3 .4d1\n", "out.dat:2,3", [[1, 2], [3, 4]]),
        ("1 2 3\n4\n", "out.dat", [[1, 2], [3, 4]]),
        ("time,a,b\n0,9,9\n1,1,2\n", "out.csv", "no row for time 2"),
        ("time,a,c\n1,1,2\n2,3,4\n", "out.csv", "the data \\['a', 'b'\\]"),
    ],
)
def test_a_solvers_table_is_matched_to_the_data(text, output, expected, tmp_path):
    (tmp_path / "given").write_text(text)
    command = ["cp", "{{ here }}/given", output.partition(":")[0]]
    model = dawf.Executable(command=command, output=output, folder=tmp_path)
    data = dawf.read_data(pd.DataFrame({"time": [1, 2], "a": 0, "b": 0}))
    problem = dawf.InverseProblem(prior=UNIT, forward=model, data=data, noise=UNIT)
    if isinstance(expected, str):
        with pytest.raises(dawf.InputError, match=expected):
            short_run(problem, cases.METHOD)
    else:
        assert problem.evaluate(np.zeros((1, 1))).output[0].tolist() == expected


def test_a_column_of_garbage_is_not_replaced_by_its_neighbour(tmp_path):
    model = dawf.Executable(
        command=["printf", r"time value\n1 ***\n2 ***\n4 ***\n"], folder=tmp_path
    )
    assert "NaN" in cases.problem(model).evaluate(BAD_POINT).errors[0].message


def test_netcdf_gives_a_prediction_and_a_derived_output(tmp_path):
    heat = xr.DataArray([[1.0, 2], [3, 4]], dims=("y", "x"))
    xr.Dataset({"heat": heat, "total": 10.0}).to_netcdf(tmp_path / "given.nc")
    files = {"output": "a.nc:heat", "derived": {"total": "a.nc:total"}}
    model = dawf.Executable(command=["cp", tmp_path / "given.nc", "a.nc"], **files)
    problem = dawf.InverseProblem(prior=UNIT, forward=model, data=0 * heat.T, noise=UNIT)
    found = problem.evaluate(np.zeros((1, 1)))
    assert (found.output[0].tolist(), found.derived["total"][0]) == ([[1, 3], [2, 4]], 10)


def test_a_filter_runs_programs_with_times_rows_and_a_seed():
    def awk(script, **options):
        return dawf.Executable(command=["awk", f'BEGIN {{ OFMT = "%.17g"; {script} }}'], **options)

    def filtered(advance, observe):
        initial = dawf.Independent({"speed": UNIT, "level": UNIT})
        problem = dawf.FilteringProblem(
            initial=initial, advance=advance, observe=observe, data=data
        )
        return short_run(problem, dawf.ETKF(members=4))["analysis/mean"].to_dataset()

    def advance(s, t0, t1, rng):
        return {"level": s["level"] + s["speed"] * (t1 - t0) + rng.integers(1, 2**31) / 2**31}

    data = dawf.read_data(cases.TABLE.assign(x=[2, 3, 4]))
    step = "print {{ level }} + {{ speed }} * ({{ t1 }} - {{ t0 }}) + {{ seed }} / 2^31"
    found = filtered(awk(step, output={"level": "stdout"}), awk("print {{ level }} * {{ rows.x }}"))
    assert found.equals(filtered(advance, lambda s, rows: s["level"] * rows["x"]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"command": "echo 1"}, "must be a list"),
        ({"command": ["./absent"]}, "Has it been built"),
        ({"command": ["solver"]}, "Write ./solver"),
        ({"command": ["./input.template"]}, "chmod"),
        ({"command": ["echo", "{{ u"]}, "Line 1 of the argument"),
        ({"command": ["echo", "{{ uu }}"]}, "Did you mean 'u'"),
        ({"command": ["echo"], "output": "../out.txt"}, "within the folder"),
        ({"command": ["echo"], "files": ["mesh.dat"]}, "there is no"),
        ({"command": ["echo"], "second": 1}, "Did you mean 'seconds'"),
    ],
)
def test_a_bad_setting_is_named(options, message, built):
    with pytest.raises(dawf.InputError, match=message):
        dawf.Executable(folder=built, **options)(1.0)


def test_a_parameter_that_never_reaches_the_program_is_refused():
    prior = dawf.Independent({"a": UNIT, "b": UNIT, "sigma": stats.lognorm(1)})
    parts = {"prior": prior, "data": [0.0], "noise": dawf.Gaussian(sd="sigma")}
    problem = dawf.InverseProblem(forward=dawf.Executable(command=["echo", "{{ a }}"]), **parts)
    with pytest.raises(dawf.InputError, match="'b' never reaches the program"):
        dawf.run(problem, dawf.PCN())


def test_times_that_a_solver_prints_to_six_digits_are_the_datas():
    times = [1 / 3, 1.234564999, 7e5 / 3]
    printed = "time value\\n" + "".join(
        f"{time:g} {row}\\n" for row, time in enumerate([0, *times])
    )
    model = dawf.Executable(command=["printf", printed])
    data = dawf.read_data(pd.DataFrame({"time": times, "value": 0}))
    problem = dawf.InverseProblem(prior=UNIT, forward=model, data=data, noise=UNIT)
    assert problem.evaluate(np.zeros((1, 1))).output.ravel().tolist() == [1, 2, 3]
