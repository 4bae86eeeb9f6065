import itertools
import os

import backend_cases
import cloudpickle
import numpy as np
import pytest
import xarray as xr
from helpers import SIGMAS, assert_same_bits

import dawf
from dawf.backends.local_cluster import local_client

cloudpickle.register_pickle_by_value(backend_cases)
GRID = {"size": [10, 100, 1000], "law": ["normal", "uniform"]}


def make_point(hook=lambda: None):
    def point(size, law, seed):
        hook()
        draws = getattr(np.random.default_rng(seed), law)(size=size)
        ends = xr.DataArray([draws[0], draws[-1]], {"end": ["first", "last"]})
        return {"error": abs(draws.mean() - 0.5 * (law == "uniform")), "ends": ends}

    return point


def sweep(point=None, grid=GRID, **options):
    return dawf.sweep(point or make_point(), grid, quiet=True, **{"replicates": 4} | options)


def test_a_sweep_is_labelled_and_a_points_seed_is_its_replicates_alone():
    study = sweep()["study"]
    assert study["ends"].dims == ("size", "law", "replicate", "end")
    assert np.unique(study["ends"].sel(end="first", law="normal")).size == 4
    other = sweep(grid={"law": ["uniform"], "size": [7, 100]})["study"]
    xr.testing.assert_equal(
        *(each["error"].sel(size=100, law="uniform") for each in (study, other))
    )


def test_the_mean_of_a_sample_converges_at_the_rate_one_half():
    study = sweep(replicates=150)["study"]
    error = (study["error_rate_high"] - study["error_rate"]) / 1.98
    assert (error < 0.03).all()
    assert (abs(study["error_rate"] + 0.5) < SIGMAS * error).all()


@pytest.mark.parametrize("replicates", [10, 40])
def test_rate_intervals_cover_the_truth_though_ensembles_share_their_members(replicates):
    sizes, trials = 2 ** np.arange(2, 9), 1000
    draws = np.random.default_rng(0).standard_normal((trials, replicates, sizes[-1], 3))
    errors = np.linalg.norm(draws.cumsum(axis=2)[:, :, sizes - 1], axis=-1) / sizes
    fit = dawf.fit_rate(xr.DataArray(errors, {"n": sizes}, ("trial", "replicate", "n")), "n")
    coverage = float(((fit["low"] < -0.5) & (fit["high"] > -0.5)).mean())
    print(coverage)
    assert abs(coverage - 0.95) < SIGMAS * np.sqrt(0.95 * 0.05 / trials)


def test_a_sweep_resumes_point_by_point_and_more_replicates_extend_it(tmp_path):
    calls, store = itertools.count(), tmp_path / "sweep.zarr"

    def full_memory():
        if next(calls) == 9:
            raise MemoryError

    with pytest.raises(dawf.Stopped):
        sweep(make_point(full_memory), store=store)
    done = int(dawf.open(store)["study"]["error"].count())
    assert done == 9
    assert_same_bits(sweep(make_point(full_memory), store=store), sweep())
    assert next(calls) == 10 + 2 + 24 - done  # two points are run again, to check the function
    assert_same_bits(sweep(store=store, replicates=6), sweep(replicates=6))
    with pytest.raises(dawf.InputError, match=r"the result at size=.* changed"):
        sweep(lambda size, law, seed: {"error": 1}, store=store, replicates=7)
    with pytest.raises(dawf.InputError, match=r"grid\.size was"):
        sweep(grid=GRID | {"size": [10, 100, 999]}, store=store, replicates=6)


def test_points_are_scattered_unless_they_are_fewer_than_the_workers(tmp_path):
    def filtered(cycles, seed):
        def hook(stop):
            (tmp_path / str(os.getpid())).touch()

        result = dawf.run(*backend_cases.large_state(cycles=cycles, hook=hook), seed=seed)
        return {"rmse": result["scores"]["rmse"].mean()}

    with local_client(2) as client, pytest.warns(dawf.DawfWarning, match="points raised warnings"):
        scattered, in_turn = (
            sweep(backend=client),
            sweep(filtered, {"cycles": [3]}, replicates=1, backend=client),
        )
    assert len(list(tmp_path.iterdir())) == 3, "the driver checks the model, and both workers solve"
    assert_same_bits(scattered, sweep())
    with pytest.warns(dawf.DawfWarning):
        assert_same_bits(in_turn, sweep(filtered, {"cycles": [3]}, replicates=1))


@pytest.mark.parametrize(
    ("point", "grid", "message"),
    [
        (make_point(), {"sise": [1], "law": ["normal"]}, "Did you mean 'size'"),
        (make_point(), GRID | {"size": 5}, "list of values"),
        (make_point(), GRID | {"size": [5, 5]}, "distinct"),
        (make_point(), GRID | {"size": range(10**9)}, "at most"),
        (lambda size: {"a": ("x", np.ones(size))}, {"size": [1, 2]}, "same variables, shapes"),
        (lambda size: 1.0, {"size": [1]}, "must return a Dataset"),
        (lambda size: {"size": 1}, {"size": [1]}, "cannot use the name 'size'"),
        (
            lambda size: {"a": 1 / size},
            {"size": [1, 0]},
            "(?s)at size=0, replicate 0.*ZeroDivision",
        ),
    ],
)
def test_a_bad_sweep_is_refused_with_its_cause(point, grid, message):
    with pytest.raises(dawf.DawfError, match=message):
        sweep(point, grid)


def test_without_replicates_a_rate_takes_its_interval_from_standard_errors():
    sizes, rng = np.array([1.0, 2, 4, 8, 16]), np.random.default_rng(0)

    def point(trial):
        error = xr.DataArray(sizes**2 * (1 + 0.05 * rng.standard_normal(5)), {"size": sizes})
        spoilt = error.where(error["size"] < 16, 1.0)
        return {"error": spoilt, "error_se": 0.05 * error, "usable": error["size"] < 16}

    study = dawf.sweep(point, {"trial": range(400)}, rates="size", quiet=True)["study"]
    assert study["error"].dims == ("trial", "size")
    coverage = ((study["error_rate_low"] < 2) & (study["error_rate_high"] > 2)).mean()
    assert abs(coverage - 0.95) < SIGMAS * np.sqrt(0.95 * 0.05 / 400)
