import os
import signal
import time

import backend_cases
import cloudpickle
import numpy as np
import pytest
from filter_cases import LinearSystem
from helpers import assert_same_bits, short_run

import dawf
from dawf.backends.local_cluster import local_client

cloudpickle.register_pickle_by_value(backend_cases)
RESIDENT = [backend_cases.many_members, backend_cases.large_state]
SYSTEM = LinearSystem()


@pytest.fixture(scope="module")
def client():
    with local_client(3) as client:
        yield client


def test_every_regime_gives_the_same_bits_on_workers(client, tmp_path):
    for number, case in enumerate([*RESIDENT, backend_cases.localised, backend_cases.smoother]):
        store = tmp_path / f"{number}.zarr"
        assert case()[1].plan(case()[0], 0).resident
        assert_same_bits(short_run(*case()), short_run(*case(), backend=client, store=store))


def test_a_small_filter_sends_nothing_unless_its_solves_are_slow(client, tmp_path):
    def note(seconds):
        def hook(stop):
            (tmp_path / f"{seconds}-{os.getpid()}").touch()
            time.sleep(seconds)

        return hook

    expected = short_run(*backend_cases.small_filter())
    for seconds in (0, 0.03):
        found = short_run(*backend_cases.small_filter(hook=note(seconds)), backend=client)
        assert_same_bits(expected, found)
    assert len(list(tmp_path.glob("0-*"))) == 1
    assert len(list(tmp_path.glob("0.03-*"))) > 2


@pytest.mark.parametrize("batched", [False, True])
def test_a_stochastic_models_members_all_get_different_noise(batched, client):
    def advance(x, start, stop, rng):
        return rng.standard_normal(x.shape)

    problem = dawf.FilteringProblem(
        initial=dawf.Gaussian(sd=np.ones(20_000)),
        advance=dawf.batched(advance) if batched else advance,
        observe=lambda x: x[0],
        data=[np.nan] * 2,
        noise=dawf.Gaussian(sd=1),
    )
    for backend in (None, client):
        members = short_run(problem, dawf.EnKF(members=40, keep="members"), backend=backend)[
            "members"
        ]
        assert np.unique(members["u"][..., 0]).size == 80


@pytest.mark.parametrize("case", RESIDENT)
def test_a_worker_that_dies_with_its_members_costs_only_the_time(
    case, client, tmp_path, commit_every_step
):
    driver, died = os.getpid(), tmp_path / "died"

    def die_once(stop):
        if os.getpid() != driver and stop > 0.12 and not died.exists():
            died.touch()
            os.kill(os.getpid(), signal.SIGKILL)

    client.wait_for_workers(3)
    found = short_run(*case(hook=die_once), backend=client, store=tmp_path / "run.zarr")
    assert died.exists()
    assert_same_bits(found, short_run(*case()))


@pytest.mark.parametrize("case", [*RESIDENT, backend_cases.small_filter])
def test_a_stopped_filter_resumes_and_later_data_extend_it(case, tmp_path, commit_every_step):
    def interrupt(stop):
        if 0.12 < stop < 0.17:
            os.kill(os.getpid(), signal.SIGTERM)

    store = tmp_path / "run.zarr"
    with pytest.raises(dawf.Stopped):
        short_run(*case(hook=interrupt), store=store)
    assert dawf.open(store)["analysis"].sizes["time"] == 2
    assert_same_bits(short_run(*case(), store=store), short_run(*case()))
    assert_same_bits(short_run(*case(cycles=7), store=store), short_run(*case(cycles=7)))


@pytest.mark.parametrize("lag", [2, "all"])
def test_later_data_extend_the_exact_filter_and_its_smoother(lag, tmp_path):
    store, method = tmp_path / "run.zarr", dawf.Kalman(lag=lag, lead_times=[1, 2])
    short_run(SYSTEM.problem(data=SYSTEM.data[:3]), dawf.Kalman(lag=lag), store=store)
    assert_same_bits(
        short_run(SYSTEM.problem(), method, store=store), short_run(SYSTEM.problem(), method)
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data": SYSTEM.data + np.eye(6, 2, -2)}, "the data changed"),
        ({"data": SYSTEM.data[:4]}, "the number of times changed"),
        ({"times": [1, 2, 3, 4, 5, 6.5]}, "the times changed"),
        ({"advance": 0.99 * SYSTEM.matrix}, "the model changed"),
        ({"advance": lambda x, t0, t1: SYSTEM.matrix @ x + (t1 > 2)}, "the model changed"),
        ({"observe": 2 * SYSTEM.observe}, "`observe` changed"),
        ({"model_noise": None}, "the model noise changed"),
        ({"noise": dawf.Gaussian(sd=1)}, "the noise"),
        ({"initial": dawf.Gaussian(sd=np.ones(3))}, "the initial state"),
    ],
)
def test_a_changed_past_is_refused_by_name(changes, message, tmp_path):
    short_run(SYSTEM.problem(), dawf.ETKF(), store=tmp_path / "run.zarr")
    with pytest.raises(dawf.InputError, match=message):
        short_run(SYSTEM.problem(**changes), dawf.ETKF(), store=tmp_path / "run.zarr")
