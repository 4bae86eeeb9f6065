import subprocess
import sys

import pytest
from distributed import LocalCluster
from helpers import command

import dawf

PROBLEM = """
import dawf
from neighbour import double

def make(*, datum: float = 1.0, broken: bool = False):
    def forward(u):
        return 1 / 0 if broken else double(u)
    unit = dawf.Gaussian(sd=1)
    return dawf.InverseProblem(prior=unit, forward=forward, data=datum, noise=unit)
"""
PIPELINE = """
[problem]
function = "model.py:make"
[method]
name = "PCN"
draws = 20
warmup = 20
"""


@pytest.fixture
def study(tmp_path, monkeypatch):
    folder = tmp_path / "my study"
    folder.mkdir()
    (folder / "model.py").write_text(PROBLEM)
    (folder / "neighbour.py").write_text("def double(u):\n    return 2 * u\n")
    (folder / "pipeline.toml").write_text(PIPELINE)
    monkeypatch.chdir(tmp_path)
    return folder


def test_help_list_and_status_import_nothing_heavy():
    code = "import sys, dawf.app.cli, dawf.store.status; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "xarray", "distributed", "pydantic"} & set(loaded)


@pytest.mark.filterwarnings("ignore::dawf.DawfWarning")
def test_a_copy_of_a_listed_pipeline_runs_as_the_papers_plain_pcn(tmp_path, dawf_here):
    assert "white-noise-forcing" in dawf_here("list")[1]
    assert dawf_here("new", "white-noise-forcing", tmp_path / "copy")[0] == 0
    assert "File exists" in dawf_here("new", "white-noise-forcing", tmp_path / "copy")[1]
    changes = ["method.reference=prior", "method.temperatures=1", "method.draws=10"]
    changes += ["method.warmup=10", "problem.kmax=3", "problem.observations=modes"]
    options = [f"--set={each}" for each in changes]
    out = tmp_path / "a.zarr"
    status, printed = dawf_here(
        "run", tmp_path / "copy", "--out", out, "--backend=serial", *options
    )
    assert status == 0
    assert "about the prior reference" in printed
    assert (tmp_path / "a-figures" / "histograms.png").exists()
    assert "finished" in dawf_here("status", out)[1]


def test_a_pipeline_and_its_neighbours_reach_a_running_schedulers_workers(study):
    with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        done = command("run", study, "--out=a.zarr", "--scheduler", cluster.scheduler_address)
    assert done.returncode == 0, done.stderr
    assert "Warning: The " in done.stderr
    assert dawf.open("a.zarr").attrs["pipeline"]["problem"] == {"datum": 1.0, "broken": False}
    again = command("run", study, "--out=a.zarr", "--set", "problem.datum=2")
    assert again.returncode == 2
    assert "problem.datum was 1.0 and is now 2.0" in again.stderr


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--set=method.drawz=5", "Did you mean 'draws'?"),
        ("--set=metod.draws=5", "Did you mean 'method'?"),
        ("--set=problem.datun=5", "Did you mean 'datum'?"),
        ("--set=run.sed=5", "Did you mean 'seed'?"),
        ("--set=method.name=PNC", "Unknown method 'PNC'"),
        ("--set=problem.datum=high", "`problem.datum` cannot be 'high'"),
        ("--set=problem.function=model.py:mak", "Did you mean 'make'?"),
        ("--set=problem.function=gone.py:make", "there is no file"),
        ("--set=draws=5", "TABLE.KEY=VALUE"),
        ("--set=method.draws=1e15", "less than or equal to"),
        ("--backend=desk", "Did you mean 'dask'?"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(option, message, study, dawf_here):
    status, printed = dawf_here("run", study, "--out=a.zarr", option)
    assert (status, printed.count("\n")) == (2, 1)
    assert message in printed
    assert not (study.parent / "a.zarr").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PIPELINE.replace("[method]", "[Method]"), "Did you mean 'method'?"),
        (PIPELINE.replace('name = "PCN"', ""), "needs `name`"),
        (PIPELINE + "thin = ", "cannot be read as TOML"),
        (PIPELINE + "thin = " + "[" * 30 + "]" * 30, "nested more than"),
        (PIPELINE + "thin = " + "[" * 5000, "nested more than"),
        (PIPELINE + "#" * 2**20, "past the limit"),
    ],
    ids=range(6),
)
def test_a_bad_file_is_refused_with_its_cause(text, message, study, dawf_here):
    (study / "pipeline.toml").write_text(text)
    status, printed = dawf_here("run", study, "--out=a.zarr")
    assert status == 2
    assert message in printed


def test_a_model_that_always_fails_shows_its_traceback(study, dawf_here):
    status, printed = dawf_here("run", study, "--out=a.zarr", "--set=problem.broken=true")
    assert status == 1
    assert 'model.py", line 7, in forward' in printed
    assert "ZeroDivisionError" in printed
