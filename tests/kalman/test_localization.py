import numpy as np
import pytest
import xarray as xr
from filter_cases import dense_etkf, one_analysis, stay
from helpers import short_run

import dawf

RNG = np.random.default_rng(0)


def gaspari_cohn(z):
    """Equation 4.10 of their paper."""
    z = np.maximum(z, 1e-12)
    near = -(z**5) / 4 + z**4 / 2 + 5 * z**3 / 8 - 5 * z**2 / 3 + 1
    far = z**5 / 12 - z**4 / 2 + 5 * z**3 / 8 + 5 * z**2 / 3 - 5 * z + 4 - 2 / (3 * z)
    return np.where(z <= 1, near, np.where(z < 2, far, 0))


def assert_letkf(members, taper, localization, sensors, sd=0.8):
    """Compare with one dense analysis for each cell. `taper` is (cell, observation)."""
    flat = np.asarray(members).reshape(len(members), -1)
    rng = np.random.default_rng(1)
    observe = rng.standard_normal((taper.shape[1], flat.shape[1])) / np.sqrt(flat.shape[1])
    data = rng.standard_normal(taper.shape[1])
    taper = taper * (np.arange(len(data)) != 1)
    expected = [
        dense_etkf(flat[:, cell], flat @ observe.T, data, np.diag(weights) / sd**2)
        for cell, weights in enumerate(taper)
    ]
    data[1] = np.nan
    method = dawf.ETKF(keep="ensemble", localization=localization)
    parts = {"observe": observe, "noise": dawf.Gaussian(sd=sd), "data": data, "sensors": sensors}
    found = one_analysis(members, method, **parts).reshape(flat.shape)
    np.testing.assert_allclose(found, np.transpose(expected), atol=1e-9)


def field(**coords):
    shape = (9, *map(len, coords.values()))
    return xr.DataArray(RNG.standard_normal(shape), coords, ("member", *coords))


@pytest.mark.parametrize("sd", [5, 0.8, 0.01])
def test_on_a_ring_with_a_width_for_each_type(sd):
    x, where, kind = np.arange(20.0), RNG.uniform(-5, 25, 12), np.tile(["buoy", "radar"], 6)
    gap = np.abs((x[:, None] - where + 10) % 20 - 10)
    localization = dawf.Localization(half_width={"buoy": 1.5, "radar": 4}, period=20)
    taper = gaspari_cohn(gap / np.where(kind == "buoy", 1.5, 4))
    assert_letkf(field(x=x), taper, localization, {"x": where, "type": kind}, sd)


def test_in_three_dimensions_of_which_one_is_periodic():
    axes = {"x": np.arange(4.0), "y": np.arange(3.0), "z": np.array([0, 0.5, 2])}
    where = RNG.uniform(0, 3, (10, 3))
    gap = np.stack(np.meshgrid(*axes.values(), indexing="ij"), -1).reshape(-1, 1, 3) - where
    gap[..., 0] = (gap[..., 0] + 2) % 4 - 2
    localization = dawf.Localization(half_width=1.1, period={"x": 4})
    taper = gaspari_cohn(np.linalg.norm(gap, axis=-1) / 1.1)
    assert_letkf(field(**axes), taper, localization, dict(zip("xyz", where.T, strict=True)))


def test_on_the_sphere_with_a_vertical_width_across_the_pole_and_the_date_line():
    axes = {
        "level": np.array([0.0, 300]),
        "lat": np.array([0.0, 60, 88]),
        "lon": np.array([-175.0, 0, 170]),
    }
    sensors = {
        "lon": RNG.uniform(0, 360, 30),
        "lat": RNG.uniform(-10, 90, 30),
        "level": RNG.uniform(0, 400, 30),
    }
    level, lat, lon = (each.reshape(-1, 1) for each in np.meshgrid(*axes.values(), indexing="ij"))
    a, b, across = np.radians(lat), np.radians(sensors["lat"]), np.radians(lon - sensors["lon"])
    arc = 6371 * np.arccos(np.sin(a) * np.sin(b) + np.cos(a) * np.cos(b) * np.cos(across))
    taper = gaspari_cohn(arc / 2500) * gaspari_cohn(np.abs(level - sensors["level"]) / 150)
    localization = dawf.Localization(
        half_width=2500,
        coords=["lon", "lat"],
        sphere=True,
        vertical="level",
        vertical_half_width=150,
    )
    assert_letkf(field(**axes), taper, localization, sensors)


def test_cells_in_a_patch_share_the_weights_of_its_centre():
    x, where = np.arange(12.0), RNG.uniform(0, 12, 8)
    taper = gaspari_cohn(np.abs((x // 3 * 3 + 1.5)[:, None] - where) / 3)
    assert_letkf(field(x=x), taper, dawf.Localization(half_width=3, patch=3), {"x": where})


@pytest.mark.parametrize("kind", [dawf.ETKF, dawf.EnKF])
def test_with_a_vast_radius_the_local_filter_is_the_global_one(kind):
    problem = dawf.twin(
        initial=dawf.Gaussian(mean=np.arange(12), sd=1),
        advance=dawf.models.Lorenz96(),
        noise=dawf.Gaussian(sd=1),
        times=0.05 * np.arange(1, 9),
    )
    settings = {"members": 10, "inflation": 1.05, "rotate": True, "lag": 2, "keep": "members"}
    whole, local = (
        short_run(problem, kind(localization=width, **settings)) for width in (None, 1e9)
    )
    for group in ("members", "smoothed"):
        xr.testing.assert_allclose(whole[group].to_dataset(), local[group].to_dataset(), atol=1e-9)


def test_a_global_parameter_sees_all_the_data_and_a_far_cell_is_left_as_it_was():
    members = xr.Dataset({"h": field(x=np.array([0.0, 1, 50])), "rate": ("member", RNG.random(9))})
    problem = dawf.FilteringProblem(
        initial=members, advance=stay, observe=np.eye(1, 4), data=[[2.0]], noise=dawf.Gaussian(sd=1)
    )
    whole, local = (
        short_run(problem, dawf.ETKF(keep="ensemble", inflation=1.2, localization=width))[
            "ensemble"
        ]
        for width in (None, 2)
    )
    np.testing.assert_allclose(local["rate"], whole["rate"])
    np.testing.assert_array_equal(local["h"][:, 2], members["h"][:, 2])


@pytest.mark.parametrize(
    ("localization", "changes", "message"),
    [
        ({"half_width": 1, "coords": ["X"]}, {}, "Did you mean 'x'"),
        ({"halfwidth": 1}, {}, "Did you mean 'half_width'"),
        ({"half_width": {"buoy": 1}}, {}, "no `type`"),
        ({"half_width": 1, "sphere": True}, {}, "longitude and latitude"),
        (1, {"observe": np.ones((3, 3))}, "Give them in `sensors`"),
        (1, {"noise": dawf.Gaussian(cov=np.eye(3))}, "independent noise"),
        (-1, {}, "`half_width` cannot be -1"),
    ],
)
def test_a_localisation_that_cannot_work_is_refused(localization, changes, message):
    parts = {"noise": dawf.Gaussian(sd=1), "data": np.zeros(3)} | changes
    with pytest.raises(dawf.InputError, match=message):
        one_analysis(field(x=np.arange(3.0)), dawf.ETKF(localization=localization), **parts)


def test_a_staggered_variable_is_localised_by_its_alias_and_refused_without():
    members = xr.Dataset({"h": field(x=np.arange(9.0)), "u": field(face=np.arange(8) + 0.5)})
    problem = dawf.FilteringProblem(
        initial=members,
        advance=stay,
        observe=np.eye(1, 17),
        data=[[2.0]],
        noise=dawf.Gaussian(sd=1),
    )
    with pytest.raises(dawf.InputError, match="'u' lacks some of the coordinates"):
        dawf.run(problem, dawf.ETKF(localization=1))
    localization = dawf.Localization(half_width=1, aliases={"face": "x"})
    after = short_run(problem, dawf.ETKF(localization=localization, keep="ensemble"))["ensemble"]
    assert (after["u"] != members["u"]).any("member").values.tolist() == [True] * 2 + [False] * 6


def test_sensors_out_of_every_cells_reach_are_reported():
    problem = dawf.FilteringProblem(
        initial=field(x=np.arange(3.0)),
        advance=stay,
        observe=np.eye(1, 3),
        data=[[0.0]],
        noise=dawf.Gaussian(sd=1),
        sensors={"x": [1000]},
    )
    with pytest.warns(dawf.DawfWarning, match="No observation changed any cell"):
        dawf.run(problem, dawf.ETKF(localization=1))
