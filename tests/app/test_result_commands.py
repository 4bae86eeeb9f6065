import json

import numpy as np
import pandas as pd
import pytest
from helpers import SIGMAS, short_run
from typer.testing import CliRunner

import dawf
from dawf.app.cli import app
from dawf.app.pipeline import Pipeline
from dawf.models import NavierStokes

SERIAL = "--backend=serial"
SMALL = ["problem.kmax=1", "problem.steps=2", "problem.grid=4", "method.draws=400", "method.thin=2"]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def dawf_says(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).stdout


def run(pipeline, out, *changes):
    dawf_says("run", pipeline, f"--out={out}", SERIAL, *(f"--set={each}" for each in changes))


def test_a_shipped_pipelines_stores_are_compared_and_forecast_with_nothing_named():
    run("white-noise-forcing", "a.zarr", *SMALL)
    run("white-noise-forcing", "b.zarr", *SMALL, "problem.noise=1.0", "run.seed=2")
    found = json.loads(dawf_says("distance", "a.zarr", "b.zarr", SERIAL, "--json", "--out=d.zarr"))
    a, b = (
        Pipeline.load("white-noise-forcing", [*SMALL, f"problem.noise={n}"]) for n in (1.6, 1.0)
    )
    assert found["kl"] == dawf.distance(a.problem(), "a.zarr", b.problem(), "b.zarr")["kl"] > 0
    dawf_says("forecast", "a.zarr", "--times=0.02, 0.5", "--out=f.zarr", SERIAL)
    ahead, stored = dawf.open("f.zarr")["posterior"]["prediction"], dawf.open("a.zarr")["posterior"]
    np.testing.assert_allclose(ahead[:, :, 0], stored["velocity"][:, :, 1])
    for store in ("d.zarr", "f.zarr"):
        dawf_says("report", store)
        dawf_says("export", store, f"--out={store}.csv")
    assert pd.read_csv("d.zarr.csv")["value"][1] == pytest.approx(found["kl"])


def test_a_users_pipeline_runs_only_when_named_and_its_figures_reach_the_report(tmp_path):
    dawf_says("new", "weak-constraint-4dvar", "mine")
    run("mine", "a.zarr", *SMALL)
    with pytest.raises(dawf.InputError, match="--pipeline"):
        dawf_says("forecast", "a.zarr", "--out=f.zarr")
    dawf_says("forecast", "a.zarr", "--out=f.zarr", "--pipeline=mine", SERIAL)
    assert dawf.open("f.zarr")["prediction"]["mean"].shape == (2, 2, 4, 4)

    for code in (tmp_path / "mine").glob("*.py"):
        code.write_text("raise SystemExit")
    [kept] = tmp_path.glob("a.zarr/_dawf/figures/*/estimates.png")
    (kept.parent / "secret.png").symlink_to(tmp_path / "a-figures" / "estimates.png")
    dawf_says("report", "a.zarr")
    assert (tmp_path / "a.html").read_text().count("pipeline&#39;s own figures") == 1


def test_a_filter_with_dates_is_forecast_and_reported_in_dates(tmp_path):
    run("starter-filter", "a.zarr", "method.keep=ensemble", "method.members=400")
    dawf_says("forecast", "a.zarr", "--times=2024-06-08", "--out=f.zarr", SERIAL)
    own, found = dawf.open("a.zarr")["prediction"], dawf.open("f.zarr")["prediction"]
    assert found["mean"]["time"][0] == own["mean"]["time"][0] == np.datetime64("2024-06-08")
    gap = found["mean"]["level"][0] - own["mean"]["level"][0]
    assert abs(gap) < SIGMAS * np.sqrt(2 * 7 * 0.03**2 / 400)
    dawf_says("report", "a.zarr", "--pdf=figures")
    assert "2024-06-01" in (tmp_path / "a.html").read_text()
    assert (tmp_path / "figures" / "state.pdf").exists()
    pipeline = Pipeline.load("starter-filter")
    assert short_run(pipeline.problem(), pipeline.method)["innovation"]["time"].dtype.kind == "M"


@pytest.mark.parametrize("rows", [100, 700])
def test_the_flow_pipelines_take_a_users_own_measurements(rows):
    flow, rng = NavierStokes(kmax=2, length=2, viscosity=0.1, dt=0.01), np.random.default_rng(0)
    start, times = rng.normal(size=flow.basis.size) / flow.basis.orders**2.5 / 2, [0.01, 0.02, 0.03]
    fields = flow.basis.velocity(flow.evolve(start, times)[0], 50)
    when, i, j = rng.integers([3, 50, 50], size=(rows, 3)).T
    u, v = fields[when, :, i, j].T + 0.05 * rng.standard_normal((2, rows))
    table = {"Time": np.take(times, when), "X": i / 25, "Y": j / 25, "V": v, "U": u, "Error": 0.05}
    pd.DataFrame(table).to_csv("flow.csv", sep=";", decimal=",", index=False)
    own = ["data.file=flow.csv", "problem.kmax=2", "method.name=MAP", "method.starts=1"]

    run("weak-constraint-4dvar", "a.zarr", *own, "problem.forcing=none")
    result = dawf.open("a.zarr")
    sd = np.sqrt(result["posterior_variance"]["initial"])
    assert (abs(result["map"]["initial"] - start) < SIGMAS * sd).all()
    assert sd.max() < 0.02

    with pytest.raises(dawf.InputError, match="initial_field"):
        run("white-noise-forcing", "b.zarr", *own)
    np.save("start.npy", flow.basis.velocity(start, 8))
    run("white-noise-forcing", "b.zarr", *own, "problem.initial_field=start.npy")
    result = dawf.open("b.zarr")
    assert (abs(result["map"]["W"]) < SIGMAS * np.sqrt(result["posterior_variance"]["W"])).all()
