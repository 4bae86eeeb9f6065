import json
import signal
import subprocess
import time

import numpy as np
import psutil
import xarray as xr
from helpers import DAWF, assert_same_bits, command, committed_step, short_run, wait_for

import dawf
from dawf.app.pipeline import Pipeline

SETTINGS = [
    "problem.kmax=4",
    "problem.grid=12",
    "method.draws=700",
    "method.thin=3",
    "method.reference=supplied",
    "method.temperatures=3",
    "method.warmup=500",
    "figures.function=''",
]


def launch(store, *options):
    settings = [f"--set={each}" for each in SETTINGS]
    arguments = [*DAWF, "run", "white-noise-forcing", f"--out={store}", *settings, *options]
    return subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True)


def test_a_run_killed_at_random_instants_ends_in_the_same_bits(tmp_path):
    store, pipeline = tmp_path / "run.zarr", Pipeline.load("white-noise-forcing", SETTINGS)
    expected = short_run(
        pipeline.problem(), pipeline.method, seed=pipeline.seed, pipeline=pipeline.record
    )
    rng, step = np.random.default_rng(), -1
    for options in (["--workers=2"], ["--backend=serial"]):
        with launch(store, *options) as process:
            wait_for(
                lambda before=step: committed_step(store) > before or process.poll() is not None
            )
            step, workers = committed_step(store), psutil.Process(process.pid).children()
            time.sleep(rng.uniform(0, 0.7))
            process.kill()
        assert committed_step(store) >= step
        step = committed_step(store)
        draws = dawf.open(store)["posterior"]["W"]
        xr.testing.assert_equal(draws, expected["posterior"]["W"][:, : draws.sizes["draw"]])
        wait_for(lambda left=workers: not any(map(is_alive, left)), seconds=20)
    assert step < 2600, "the kills came too late to test anything"
    with launch(store) as process:
        assert process.wait() == 0
    assert_same_bits(dawf.open(store), expected)


def test_a_live_run_can_be_read_and_stops_resumably_on_a_signal(tmp_path):
    store = tmp_path / "run.zarr"
    with launch(store, "--set=method.draws=100000", "--backend=serial") as process:
        wait_for(lambda: committed_step(store) > 500)
        for _ in range(20):
            assert np.isfinite(dawf.open(store)["posterior"]["W_plotted"]).all()
        live = json.loads(command("status", store, "--json").stdout)
        process.send_signal(signal.SIGTERM)
        log = process.stderr.read()
    assert (live["state"], live["stage"]) == ("running", "sampling")
    assert 0 < live["health"]["acceptance"] < 1
    assert process.returncode == 75
    assert "Stopped by SIGTERM" in log
    assert "\x1b" not in log
    assert "stopped" in command("status", store).stdout


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
