import itertools
import re
from types import SimpleNamespace

import pytest
from helpers import short_run

from dawf.app import check
from dawf.app.pipeline import Pipeline

QUICK = ["method.draws=20", "method.warmup=30", "method.thin=2"]


def report(name, changes, workers=None):
    return "\n".join(check.check(name, changes, workers, 24))


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("starter-function", QUICK),
        ("starter-function", [*QUICK, "method.temperatures=3"]),
        ("starter-function", ["method.name=ESMDA", "noise.sd=0.2"]),
        ("starter-filter", []),
    ],
)
def test_the_estimated_solves_are_those_of_a_run(name, changes):
    estimate = re.search(r"Solves: +about ([\d,]+)", report(name, changes))[1]
    pipeline = Pipeline.load(name, changes)
    solves = short_run(pipeline.problem(), pipeline.method).attrs["solves"]
    assert int(estimate.replace(",", "")) == pytest.approx(solves, abs=20)  # for the first probes


def test_a_slow_solver_is_run_once_and_gets_advice(tmp_path, monkeypatch):
    hours = itertools.count(0, 3600)
    monkeypatch.setattr(check, "time", SimpleNamespace(perf_counter=hours.__next__))
    command = f"model.command=['sh', '-c', 'echo >> $0; seq 9', '{tmp_path / 'calls'}']"
    text = report("starter-executable", [command], workers=100)
    assert (tmp_path / "calls").read_text() == "\n"
    assert "42 days on 4 worker(s)" in text  # 1,000 steps of an hour
    assert "500 solves, or 5 h on 100 worker(s): `--set method.name=ESMDA" in text


def test_a_run_that_would_fill_the_disk_is_not_called_ready(monkeypatch):
    monkeypatch.setattr(check.shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    assert "needs more room" in report("starter-function", [])


def test_a_sweep_costs_its_points_times_its_replicates():
    text = report("starter-filter", ["sweep.noise.sd=[0.1,0.2,0.3]", "sweep.replicates=2"])
    assert "roughly 25,200" in text
