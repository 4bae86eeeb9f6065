import errno
import itertools
import json
import os
import signal
from dataclasses import replace

import arviz
import numpy as np
import pytest
import xarray as xr
from helpers import Linear, assert_same_bits, short_run
from hypothesis import given, settings
from hypothesis import strategies as st

import dawf
from dawf.backends.serial import Serial
from dawf.methods.mcmc.kernels import pcn_step, walk_step
from dawf.store import files
from dawf.store.claim import Claim
from dawf.store.journal import Journal

LINEAR = Linear()
METHOD = dawf.PCN(chains=2, draws=30, thin=3, warmup=200, temperatures=3)


def patchy(u):
    return (LINEAR.matrix @ u, {"total": u.sum()}) if u[0] < 4 else np.full(4, np.nan)


PROBLEM = LINEAR.problem(forward=patchy)


@pytest.fixture(scope="module")
def undisturbed():
    return short_run(PROBLEM, METHOD)


@pytest.fixture
def store(tmp_path):
    return tmp_path / "run.zarr"


def after(calls, action):
    """The same problem, with a model that does `action` at one of its solves."""
    count = itertools.count()
    return LINEAR.problem(forward=lambda u: action() if next(count) == calls else patchy(u))


@settings(max_examples=12)
@given(
    st.sets(st.integers(1, 289), max_size=5),
    st.sampled_from([{"reference": "learnt"}, {"reference": "prior"}, {"reference": "supplied"}]),
)
def test_the_state_does_not_depend_on_where_the_rounds_are_cut(cuts, fields):
    reference = dawf.Reference(mean=np.zeros(3), cov=0.5 * np.eye(3))
    plan = replace(METHOD, **fields).plan(LINEAR.problem(forward=patchy, reference=reference), 0)
    state = first = plan.start(Serial())
    for start, stop in itertools.pairwise([0, *sorted(cuts), 290]):
        state, _ = plan.advance(state, start, stop, Serial())
    np.testing.assert_equal(state, plan.advance(first, 0, 290, Serial())[0])


def test_nor_does_it_when_the_reference_is_bent():
    banana = dawf.InverseProblem(
        prior=dawf.Gaussian(sd=np.ones(2)), log_likelihood=lambda u: -8 * (u[1] - u[0] ** 2) ** 2
    )
    plan = dawf.PCN(chains=1, warmup=2500).plan(banana, 0)
    state = first = plan.start(Serial())
    for start, stop in itertools.pairwise([0, 2003, 2380, 2431, 2600]):
        state, _ = plan.advance(state, start, stop, Serial())
    assert state["0/bend"].any()
    np.testing.assert_equal(state, plan.advance(first, 0, 2600, Serial())[0])


def test_a_store_holds_what_a_run_in_memory_returns_and_needs_no_dawf_to_read(store, undisturbed):
    assert_same_bits(short_run(PROBLEM, METHOD, store=store), undisturbed)
    plain = xr.open_datatree(store, engine="zarr")
    assert_same_bits(plain, undisturbed)
    readable = arviz.from_datatree(plain) if arviz.__version__ < "1" else plain
    r_hat = plain["diagnostics"]["r_hat"].sel(quantity="u[1]")
    assert float(arviz.rhat(readable)["u"][1]) == pytest.approx(float(r_hat))


def test_raising_draws_extends_a_run_and_repeating_it_does_no_more_work(store, undisturbed):
    short_run(PROBLEM, replace(METHOD, draws=11), store=store)
    assert_same_bits(short_run(PROBLEM, METHOD, store=store), undisturbed)
    assert_same_bits(short_run(after(30, pytest.fail), METHOD, store=store), undisturbed)


def swallowed_signal():
    try:
        os.kill(os.getpid(), signal.SIGTERM)
    except BaseException:
        return np.full(4, np.nan)


def no_memory():
    raise MemoryError


@pytest.mark.parametrize("calls", [10, 500, 1500])
@pytest.mark.parametrize(
    "action", [lambda: os.kill(os.getpid(), signal.SIGINT), swallowed_signal, no_memory]
)
def test_a_solve_cut_short_is_dropped_and_the_run_carries_on(action, calls, store, undisturbed):
    with pytest.raises(dawf.Stopped, match="Run it again"):
        short_run(after(calls, action), METHOD, store=store)
    assert_same_bits(short_run(PROBLEM, METHOD, store=store), undisturbed)


def test_a_model_that_breaks_for_good_stops_the_run_instead_of_freezing_it(store, undisturbed):
    count = itertools.count()
    broken = LINEAR.problem(forward=lambda u: patchy(u) if next(count) < 1400 else 1 / 0)
    with pytest.raises(dawf.Stopped, match="solved before"):
        short_run(broken, METHOD, store=store)
    assert_same_bits(short_run(PROBLEM, METHOD, store=store), undisturbed)


@pytest.mark.parametrize("extending", [False, True])
def test_a_disk_that_fills_at_any_write_loses_nothing(
    extending, tmp_path, monkeypatch, undisturbed
):
    def fill_after(writes):
        count = itertools.count()

        def fsync(handle):
            if next(count) >= writes:
                raise OSError(errno.ENOSPC, "No space left on device")

        monkeypatch.setattr(files.os, "fsync", fsync)

    for writes in itertools.count(0, 19):
        store = tmp_path / f"{writes}.zarr"
        fill_after(np.inf)
        if extending:
            short_run(PROBLEM, replace(METHOD, draws=11), store=store)
        fill_after(writes)
        try:
            short_run(PROBLEM, METHOD, store=store)
            break
        except dawf.Stopped:
            fill_after(np.inf)
        if Journal(store).record.exists():
            draws = dawf.open(store)["posterior"]["u"]
            assert draws.sizes["draw"] >= 11 * extending
            xr.testing.assert_equal(draws, undisturbed["posterior"]["u"][:, : draws.sizes["draw"]])
        assert_same_bits(short_run(PROBLEM, METHOD, store=store), undisturbed)
    assert writes > 50


def only_near_the_posterior(u):
    predicted, derived = LINEAR.matrix @ u, {"total": u.sum()}
    return (predicted + 0.1, derived) if np.abs(predicted - LINEAR.data).max() < 1.5 else patchy(u)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seed": 1}, "seed was 0 and is now 1"),
        ({"method": replace(METHOD, thin=4)}, "method.thin was 3 and is now 4"),
        ({"method": replace(METHOD, draws=5)}, "method.draws was 30 and is now 5"),
        ({"data": LINEAR.data + 1e-4}, "the data changed"),
        ({"noise": dawf.Gaussian(sd=0.6)}, "the noise changed"),
        ({"prior": dawf.Gaussian(mean=LINEAR.prior_mean, sd=1)}, "the prior changed"),
        (
            {"forward": lambda u: (1.001 * LINEAR.matrix @ u, {"total": u.sum()})},
            "the model changed",
        ),
        ({"dims": {"u": ["site"]}}, "the dimensions or coordinates changed"),
        ({"forward": only_near_the_posterior}, "the model changed"),
    ],
)
def test_another_run_is_refused_by_name_until_overwrite(changes, message, store, undisturbed):
    short_run(PROBLEM, METHOD, store=store)
    (store / "notes.txt").write_text("mine")
    changes = {"forward": patchy} | changes
    options = {"seed": changes.pop("seed", 0), "method": changes.pop("method", METHOD)}
    with pytest.raises(dawf.InputError, match=message):
        short_run(LINEAR.problem(**changes), store=store, **options)
    assert_same_bits(dawf.open(store), undisturbed)
    replaced = short_run(LINEAR.problem(**changes), store=store, overwrite=True, **options)
    assert_same_bits(replaced, short_run(LINEAR.problem(**changes), **options))
    assert (store / "notes.txt").read_text() == "mine"


def test_a_changed_kernel_is_refused_even_under_the_same_name(store):
    first, second = (lambda *given: pcn_step(*given)), (lambda *given: walk_step(*given))
    short_run(PROBLEM, dawf.MCMC(kernel=first, draws=5, warmup=10), store=store)
    with pytest.raises(dawf.InputError, match="the kernel changed"):
        short_run(PROBLEM, dawf.MCMC(kernel=second, draws=9, warmup=10), store=store)


def test_another_library_version_carries_on_and_is_recorded(store, monkeypatch):
    short_run(PROBLEM, replace(METHOD, draws=11), store=store)
    monkeypatch.setattr("dawf.runner.identity._environment", lambda: {"numpy": "99"})
    first, second = short_run(PROBLEM, METHOD, store=store).attrs["environments"]
    assert (first["numpy"], second["numpy"]) == (np.__version__, "99")


def test_a_failing_replacement_leaves_the_old_run_whole(store, undisturbed):
    short_run(PROBLEM, METHOD, store=store)
    with pytest.raises(dawf.ModelError):
        short_run(LINEAR.problem(forward=lambda u: 1 / 0), METHOD, store=store, overwrite=True)
    assert_same_bits(dawf.open(store), undisturbed)


def test_so_does_one_that_cannot_be_stored(store, undisturbed):
    short_run(PROBLEM, METHOD, store=store)
    problem = LINEAR.problem(constants={"a": xr.DataArray(1, attrs={"odd": object()})})
    with pytest.raises(dawf.InputError, match="cannot be stored"):
        short_run(problem, METHOD, store=store, overwrite=True)
    assert_same_bits(dawf.open(store), undisturbed)


def test_new_constants_replace_the_old(store):
    for value in (1, 2):
        result = short_run(LINEAR.problem(constants={"a": value}), METHOD, store=store)
        assert result["constant_data"]["a"] == value


def test_a_second_writer_is_refused(store):
    short_run(PROBLEM, METHOD, store=store)
    with (
        Claim(Journal(store).folder),
        pytest.raises(dawf.InputError, match="Another run is writing"),
    ):
        short_run(PROBLEM, METHOD, store=store, overwrite=True)


def test_a_foreign_or_unwritable_path_is_refused_even_with_overwrite(tmp_path):
    xr.Dataset({"a": ("x", [1])}).to_zarr(tmp_path / "other.zarr", consolidated=False)
    (tmp_path / "file").write_text("text")
    before = sorted(tmp_path.rglob("*"))
    refusals = {
        tmp_path / "other.zarr": "not a dawf store",
        tmp_path: "not a dawf store",
        tmp_path / "file": "is a file",
        tmp_path / "file" / "run.zarr": "is a file",
        "/proc/run.zarr": "Cannot write|of disk",
        "s3://bucket/run.zarr": "path on a file system",
    }
    for path, message in refusals.items():
        with pytest.raises(dawf.InputError, match=message):
            dawf.run(PROBLEM, METHOD, store=path, overwrite=True)
    assert sorted(tmp_path.rglob("*")) == before


def test_a_run_too_large_for_the_disk_is_refused(store):
    with pytest.raises(dawf.InputError, match="of disk"):
        dawf.run(PROBLEM, replace(METHOD, draws=10**9, chains=10_000), store=store)
    assert not store.exists()


def test_a_store_from_a_newer_format_is_not_misread(store):
    short_run(PROBLEM, METHOD, store=store)
    record = Journal(store).record
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format": 99}))
    with pytest.raises(dawf.InputError, match="Upgrade dawf"):
        dawf.open(store)
