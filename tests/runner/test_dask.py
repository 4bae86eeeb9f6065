import gc
import os
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import psutil
import pytest
from distributed import Client, get_worker
from helpers import Linear, assert_same_bits, short_run

import dawf
from dawf.app.pipeline import Pipeline
from dawf.backends.dask import Dask
from dawf.backends.local_cluster import local_client
from dawf.backends.shipping import pack, unpack
from dawf.core.errors import Lost
from dawf.core.protocols import Block

METHOD = dawf.PCN(chains=3, draws=20, thin=2, warmup=60, temperatures=3, ladder_from="reference")
QUICK = dawf.PCN(chains=2, draws=20, warmup=50)


@pytest.fixture(scope="module")
def client():
    with local_client(2) as client:
        yield client


def test_serial_one_worker_and_two_give_the_same_bits(client, tmp_path):
    problem = Pipeline.load("white-noise-forcing").problem()
    serial = short_run(problem, METHOD)
    assert_same_bits(serial, short_run(problem, METHOD, backend="dask", workers=1))
    assert_same_bits(serial, short_run(problem, METHOD, backend=client, store=tmp_path / "a.zarr"))


def test_workers_with_many_threads_give_them_too():
    problem = Linear(size=300, observations=200).problem()
    options = {
        "protocol": "tcp",
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "set_as_default": False,
    }
    with Client(processes=False, n_workers=1, threads_per_worker=3, **options) as threaded:
        assert_same_bits(short_run(problem, QUICK), short_run(problem, QUICK, backend=threaded))
        assert not any("dawf" in name for name in threaded.cluster.scheduler.worker_plugins)


def test_a_worker_that_dies_costs_nothing(client, tmp_path):
    linear, driver, died = Linear(), os.getpid(), tmp_path / "died"
    matrix = linear.matrix

    def forward(u):
        if os.getpid() != driver and u[0] > 3.5 and not died.exists():
            died.touch()
            os._exit(1)
        return matrix @ u

    problem = linear.problem(forward=forward)
    assert_same_bits(short_run(problem, QUICK, backend=client), short_run(problem, QUICK))
    assert died.exists()


def test_a_local_cluster_listens_only_on_loopback_and_demands_credentials(client):
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [each for p in processes for each in p.net_connections() if each.status == "LISTEN"]
    assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
    assert client.scheduler.address.startswith("tls://")
    with pytest.raises(OSError, match=r"Timed out|closed"):
        Client(client.scheduler.address.replace("tls", "tcp"), timeout=0.5, set_as_default=False)


def test_a_model_that_cannot_travel_is_refused_with_advice(client):
    linear, lock = Linear(), threading.Lock()
    problem = linear.problem(forward=lambda u: lock and linear.matrix @ u)
    with pytest.raises(dawf.InputError, match="cannot be sent to workers"):
        dawf.run(problem, QUICK, backend=client)


def test_a_script_needs_no_main_guard(tmp_path):
    script = tmp_path / "fit.py"
    script.write_text(
        "import dawf\n"
        "print('began')\n"
        "def forward(u): return 2 * u\n"
        "noise = dawf.Gaussian(sd=1)\n"
        "problem = dawf.InverseProblem(prior=noise, forward=forward, data=1, noise=noise)\n"
        "result = dawf.run(problem, dawf.PCN(draws=10, warmup=10), backend='dask')\n"
        "print(result['posterior']['u'].shape)\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert done.stdout == "began\n(4, 10)\n", done.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backend": "dusk"}, "Did you mean 'dask'"),
        ({"workers": 2}, "needs backend 'dask'"),
        ({"backend": "dask", "workers": 0}, "`workers` cannot be 0"),
        ({"seed": -1}, "`seed` cannot be -1"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(dawf.InputError, match=message):
        dawf.run(Linear().problem(), QUICK, **options)


def test_a_worker_that_dies_between_a_result_and_its_collection_is_missed():
    def prepare(dask_worker):  # before the first request, since Dask caches a handler once used
        def get_data(comm, **request):
            if hasattr(dask_worker, "doomed"):
                os._exit(1)
            return dask_worker.get_data(comm, **request)

        dask_worker.handlers["get_data"] = get_data

    def die_when_asked(shared, block):
        get_worker().doomed = True

    def attempt():
        with pytest.raises(Lost):
            blocks.apply(die_when_asked, [0])

    with local_client(1) as client:
        client.run(prepare)
        blocks = Dask(lambda: client).hold("nothing")
        ThreadPoolExecutor(1).submit(attempt).result(timeout=60)


def test_jaxs_precision_reaches_the_workers_before_the_model(monkeypatch):
    told = []
    jax = SimpleNamespace(
        config=SimpleNamespace(jax_enable_x64=True, update=lambda *a: told.append(a))
    )
    monkeypatch.setitem(sys.modules, "jax", jax)
    assert unpack(pack("the model")) == "the model"
    assert told == [("jax_enable_x64", True)]


def test_the_driver_keeps_no_job_that_it_has_sent(client):
    backend, size = Dask(lambda: client), 300_000
    backend.map(max, b"", [b""])
    tracemalloc.start()
    for _ in range(30):
        backend.map(min, b"", [os.urandom(size)])
    gc.collect()
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    backend.release()
    assert held < 10 * size


def test_workers_keep_no_block_once_a_run_is_over(client):
    def write_to_the_other(shared, block):
        block.outbox[1 - block.number] = "a piece"

    def blocks_held():
        gc.collect()
        return sum(type(each) is Block for each in gc.get_objects())

    backend = Dask(lambda: client)
    client.wait_for_workers(2)
    blocks = backend.hold("nothing")
    blocks.apply(write_to_the_other, [0, 1])
    blocks.exchange()
    assert list(client.run(blocks_held).values()) == [1, 1]
    backend.release()
    assert list(client.run(blocks_held).values()) == [0, 0]
