"""Pipeline files that give their problem in tables."""

import json
import re
import shutil
from pathlib import Path

import hare_lynx
import numpy as np
import pandas as pd
import pytest
from helpers import SIGMAS, short_run
from shared_data import shared_file
from statsmodels.datasets import nile

import dawf
from dawf.app.pipeline import Pipeline

REFERENCE = (Path(__file__).resolve().parents[2] / "docs" / "pipeline-file.md").read_text("utf-8")
PRIORS, RIVER, _ = re.findall(r"^```toml\n(.*?)^```", REFERENCE, re.DOTALL | re.MULTILINE)
REST = """
[model]
command = ["sh", "-c", "echo 1 2", "{{ rate, share, start, source, conductivity }}"]
[data]
file = "data.csv"
[noise]
sd = 1
[method]
name = "ESMDA"
members = 4
"""
PELTS = """
[prior]
alpha = { distribution = "normal", mean = 1, sd = 0.5, lower = 0 }
beta = { distribution = "normal", mean = 0.05, sd = 0.05, lower = 0 }
gamma = { distribution = "normal", mean = 1, sd = 0.5, lower = 0 }
delta = { distribution = "normal", mean = 0.05, sd = 0.05, lower = 0 }
start = { distribution = "lognormal", median = 10, log_sd = 1, size = 2 }
sigma = { distribution = "lognormal", median = 0.36787944117144233, log_sd = 1, size = 2 }
[model]
function = "model.py:pelts"
[data]
file = "hare-lynx.csv"
[noise]
sd = "sigma"
log = true
[method]
name = "PCN"
"""
PELTS_MODEL = """
import numpy as np
from hare_lynx import log_populations

def pelts(p):
    path = np.exp(log_populations(p["alpha"], p["beta"], p["gamma"], p["delta"], p["start"]))
    return {"lynx": path[:, 1], "hare": path[:, 0]}
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = tmp_path / "study"
    study.mkdir()
    (study / "pipeline.toml").write_text(PRIORS + REST)
    (study / "mesh.csv").write_text("x,y\n0.2,0\n0,0\n5,5\n")
    (study / "data.csv").write_text("time,value\n1,1\n2,2\n")
    return study


@pytest.fixture
def pelts(folder):
    shutil.copy(shared_file("data/hare-lynx.csv"), folder)
    (folder / "pipeline.toml").write_text(PELTS)
    (folder / "model.py").write_text(PELTS_MODEL)
    return Pipeline.load(str(folder))


def test_hares_and_lynxes_from_a_pipeline_file_are_the_problem_that_python_gives(pelts):
    white = 0.3 * np.random.default_rng(0).standard_normal((5, 8))
    found, expected = (each.evaluate(white) for each in (pelts.problem(), hare_lynx.problem()))
    np.testing.assert_allclose(found.parameters, expected.parameters)
    np.testing.assert_allclose(found.misfit, expected.misfit)


@pytest.mark.long
def test_hares_and_lynxes_from_a_pipeline_file_give_the_reference_posterior(pelts):
    result = dawf.run(pelts.problem(), pelts.method)
    error = np.sqrt(1 / result["diagnostics"]["ess_bulk"].min().item() + 1 / 10_000)
    print(hare_lynx.errors(result), error)
    assert max(hare_lynx.errors(result)) < SIGMAS * error < 0.15


def test_the_nile_runs_from_a_table_with_dates(folder, dawf_here):
    series = nile.load_pandas().data
    dates = [f"31/12/{year:.0f}" for year in series["year"]]
    table = pd.DataFrame({"Date": dates, "Volume": series["volume"]})
    table.sample(frac=1, random_state=0).to_csv(folder / "river.csv", index=False, sep=";")
    (folder / "pipeline.toml").write_text(RIVER)
    exact = [f"--set=model_noise.sd={1469.1**0.5}", f"--set=noise.sd={15099**0.5}"]
    assert dawf_here("run", folder, "--out=a.zarr", "--backend=serial", *exact)[0] == 0
    last = dawf.open("a.zarr")["analysis"].sel(time="1970-12-31")
    assert last["mean"]["flow"] == pytest.approx(798.3703, abs=1e-4)
    assert last["variance"]["flow"] == pytest.approx(4032.158, abs=1e-3)


def test_the_priors_are_the_ones_that_the_file_names(folder):
    problem, count = Pipeline.load("study").problem(), 2000
    draws = problem.prior.draw(count)
    field = np.log(draws["conductivity"]) / 0.5
    for values, mean in [
        (np.log(draws["rate"] / 0.3) ** 2, 1),
        (draws["share"], 2 / 7),
        (draws["start"][:, 1], 10.0916),  # of N(5, 10²) above 0
        (field[:, 0] * field[:, 1], (1 + 3**0.5) * np.exp(-(3**0.5))),
        (field[:, 0] * field[:, 2], 0),
    ]:
        assert abs(values.mean() - mean) < SIGMAS * values.std() / count**0.5
    assert draws["source"].shape == (count, 20, 40)


def test_a_mesh_labels_its_field_and_can_stand_beside_a_grid(folder):
    pipeline = Pipeline.load("study")
    posterior = short_run(pipeline.problem(), pipeline.method)["posterior"]
    assert list(posterior["conductivity"]["conductivity_x"]) == [0.2, 0, 5]
    assert posterior["source"].dims[2:] == ("x", "y")


def test_model_noise_grows_with_the_interval_only_if_it_has_a_period(folder):
    (folder / "pipeline.toml").write_text(RIVER)
    (folder / "river.csv").write_text("time,flow\n4,1\n")
    for changes, sd in (([], 38), (["model_noise.per=0.25"], 4 * 38)):
        noise = Pipeline.load("study", changes).problem().dynamics.noise_between(0, 4)
        assert noise([1.0]) == {"flow": sd}


def test_a_blind_model_must_be_told_the_order_of_regrouped_rows(folder):
    (folder / "data.csv").write_text("time,well,value\n1,a,1\n2,a,2\n1,b,3\n")
    with pytest.raises(dawf.InputError, match="`sort`"):
        Pipeline.load("study").problem()
    for choice, values in (("true", [1, 3, 2]), ("false", [1, 2, 3])):
        assert list(Pipeline.load("study", [f"data.sort={choice}"]).problem().data) == values


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("prior.rate.distribution=lognromal", "prior.rate: .*Did you mean 'lognormal'"),
        ("prior.rate.sd=1", "prior.rate: .*'sd'"),
        ("prior.rate.median=-1", "prior.rate: .*not finite"),
        ("prior.share.c=1", "takes a, b, loc, scale"),
        ("prior.start.size=3", "one length"),
        ("prior.rate=3", "must be like"),
        ("prior.source.grid.x=[0,1,100000000]", "at most"),
        ("prior.conductivity.points=data.csv", "needs a column x"),
        ("data.file=gone.csv", "Cannot read .*gone.csv"),
        ("data.tim=t", "Did you mean 'time'"),
        ("noise.sigma=1", "Unknown \\[noise\\] key"),
        ("model.url=here", "one of `function`"),
        ("model.command=['echo','1']", "has shape"),
        ("model_noise.sd=1", "is for a filter"),
        ("initial.a=1", "needs one of these"),
    ],
)
def test_check_names_what_is_wrong(change, message, folder, dawf_here):
    status, printed = dawf_here(
        "check", folder, "--set", change, "--set=prior.source.grid.y=[0,1,2]"
    )
    assert status == 2
    assert re.search(message, printed)


def test_a_function_gets_its_paths_and_its_data_from_beside_the_pipeline(folder):
    code = "from pathlib import Path\ndef make(*, mesh: Path, data=None): return mesh, data"
    (folder / "make.py").write_text(code)
    text = (
        '[problem]\nfunction = "make.py:make"\nmesh = "mesh.csv"\n' + REST[REST.index("[data]") :]
    )
    (folder / "pipeline.toml").write_text(text.replace("[noise]\nsd = 1\n", ""))
    mesh, data = Pipeline.load("study").problem()
    assert (mesh, list(data.table["value"])) == (folder / "mesh.csv", [1, 2])
    Path("mesh.csv").touch()
    with pytest.raises(dawf.InputError, match="Give the whole path"):
        Pipeline.load("study", ["problem.mesh=mesh.csv"])


def test_only_an_unchanged_shipped_pipeline_is_rebuilt_from_its_record(folder, dawf_here):
    Path("mine.csv").write_text("time,value\n1,7\n")
    record = Pipeline.load("starter-function", ["data.file=mine.csv", "method.draws=5"]).record
    assert "shipped" not in Pipeline.load("starter-executable", ["model.command=['true']"]).record
    dawf_here("new", "starter-filter", "starter-function")
    assert "shipped" not in Pipeline.load("starter-function").record
    rebuilt = Pipeline.of_record(json.loads(json.dumps(record)), 5)
    assert (rebuilt.seed, list(rebuilt.problem().data)) == (5, [7])
    for forged in (
        {"shipped": str(folder)},
        {"shipped": "lorenz96", "problem": {"function": "problem.py:other"}},
        {"shipped": "starter-executable", "changes": {"model.command": ["true"]}},
        {"shipped": "starter-function", "changes": {"method.name": "model.py:concentration"}},
    ):
        with pytest.raises(dawf.InputError, match="not made by a shipped"):
            Pipeline.of_record(forged, 0)


@pytest.mark.parametrize(
    "data", ["time,flow,head\n1,5,6\n", "time,variable,value\n1,flow,5\n1,head,6\n"]
)
def test_the_noise_can_be_given_by_variable(data, folder):
    (folder / "data.csv").write_text(data)
    problem = Pipeline.load("study", ["noise.sd={head=0.1, flow=2}"]).problem()
    assert dict(zip(problem.data.flat, problem.noise.sd.flat, strict=True)) == {5: 2, 6: 0.1}
    with pytest.raises(dawf.InputError, match="The noise is given for"):
        Pipeline.load("study", ["noise.sd={head=0.1}"]).problem()


def test_code_that_cannot_be_loaded_shows_the_users_line_alone(folder, dawf_here):
    (folder / "make.py").write_text("import numpy\nnumpy.nothing\n")
    (folder / "pipeline.toml").write_text('[problem]\nfunction="make.py:f"\n[method]\nname="PCN"')
    status, printed = dawf_here("check", folder)
    assert status
    assert re.search("make.py cannot be loaded.*line 2", printed, re.DOTALL)
    assert "user_code" not in printed
