import html.parser
import os
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from cluster_tools import ISOLATED, can_isolate, need
from helpers import SIGMAS, Linear, short_run
from matplotlib.figure import Figure
from scipy import stats

import dawf
from dawf.models import Lorenz96

NASTY = ("<script>", "=1+1", "$a_^$")


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.words = [], [], []
        self.feed(path.read_text("utf-8"))
        self.text = " ".join(self.words)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.words.append(data)


def page_of(result, tmp_path):
    dawf.report.write_html(result, tmp_path / "page.html")
    return Page(tmp_path / "page.html")


@pytest.fixture(scope="module")
def nasty(tmp_path_factory):
    store = tmp_path_factory.mktemp("report") / "run.zarr"
    problem = dawf.InverseProblem(
        prior=dawf.Independent({name: stats.lognorm(0.5) for name in NASTY}),
        forward=lambda p: np.log([p[name] for name in NASTY]),
        data=[0.2, -0.4, 0.0],
        noise=dawf.Gaussian(sd=0.5),
        units={"=1+1": "@m"},
    )
    dawf.run(
        problem, dawf.PCN(thin=2, warmup=500, temperatures=3, chains=2), store=store, quiet=True
    )
    return store


def test_a_page_opens_with_its_verdict_holds_everything_and_keeps_names_as_text(nasty, tmp_path):
    page = page_of(nasty, tmp_path)
    order = ["can be trusted", "Estimates", "Prior and posterior", "Fit", "Traces", "Ladder"]
    places = [
        next(i for i, each in enumerate(page.words) if word in each and ":" not in each[:4])
        for word in order
    ]
    assert places == sorted(places)
    assert all(name in page.words for name in NASTY)
    assert "script" not in page.tags
    assert {link[:5] for link in page.links} == {"data:"}


@pytest.mark.long
def test_a_page_renders_in_a_browser_with_no_network_and_no_error(nasty, tmp_path):
    need(shutil.which("chromium") and can_isolate(), "chromium, and a network namespace")
    page_of(nasty, tmp_path)
    options = ["--headless", "--disable-gpu", "--enable-logging=stderr", "--no-first-run"]
    options += [f"--user-data-dir={tmp_path / 'profile'}", "--disable-background-networking"]
    options += ["--no-sandbox"] * (os.geteuid() == 0)
    command = [*ISOLATED, "chromium", *options, "--dump-dom", (tmp_path / "page.html").as_uri()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert "<td>&lt;script&gt;</td>" in done.stdout, done.stderr
    assert "CONSOLE" not in done.stderr


def test_the_csv_has_the_exact_posterior_and_no_formula(nasty, tmp_path):
    dawf.report.export(nasty, tmp_path / "summary.csv")
    table = pd.read_csv(tmp_path / "summary.csv").set_index("quantity")
    table = table.loc[["<script>", "'=1+1", "$a_^$"]]
    assert table["units"].iloc[1] == "'@m"
    exact = stats.lognorm(0.125**0.5, scale=np.exp([0.1, -0.2, 0]))
    assert (abs(table["mean"] - exact.mean()) < SIGMAS * exact.std() / table["ESS"] ** 0.5).all()
    assert (abs(exact.cdf(table["2.5%"]) - 0.025) < SIGMAS * (0.025 / table["ESS"]) ** 0.5).all()
    with pytest.raises(dawf.InputError, match="exists"):
        dawf.report.export(nasty, tmp_path / "summary.csv")


def test_netcdf_holds_every_group(nasty, tmp_path):
    dawf.report.export(nasty, tmp_path / "run.nc")
    stored, exported = dawf.open(nasty), xr.open_datatree(tmp_path / "run.nc")
    assert set(stored.groups) == set(exported.groups)
    np.testing.assert_array_equal(exported["posterior"]["_=1+1_"], stored["posterior"]["=1+1"])
    assert list(exported["diagnostics"]["quantity"]) == list(stored["diagnostics"]["quantity"])


def test_plots_take_an_axes_and_show_the_exact_prior(nasty, tmp_path):
    ax = Figure().subplots()
    assert dawf.report.marginal(nasty, "=1+1", ax=ax) is ax
    x, density = ax.lines[0].get_data()
    np.testing.assert_allclose(density[1:-1], stats.lognorm(0.5).pdf(x[1:-1]), rtol=0.05)
    with pytest.raises(dawf.InputError, match="Unknown variable 'v'"):
        dawf.report.trace(nasty, "v", ax=ax)
    dawf.report.write_pdfs(nasty, tmp_path)
    assert (tmp_path / "traces.pdf").read_bytes().startswith(b"%PDF")


def test_the_stored_fit_is_the_posterior_predictive():
    linear = Linear()
    found = short_run(linear.problem(), dawf.PCN(draws=300, thin=2, warmup=500))["predicted"]
    sd = np.sqrt(np.diag(linear.matrix @ linear.cov @ linear.matrix.T))
    assert (abs(found["mean"] - linear.matrix @ linear.mean) < SIGMAS * sd / 32**0.5).all()
    assert (found["noise_sd"] == linear.sd).all()


def test_short_chains_and_a_poor_fit_are_not_trusted(tmp_path):
    problem = Linear().problem(noise=dawf.Gaussian(sd=0.01))
    text = page_of(short_run(problem, dawf.PCN(draws=20, thin=1, warmup=1000)), tmp_path).text
    assert all(each in text for each in ("Do not trust", "Raise  draws", "does not fit the data"))


def test_a_run_warns_of_one_stray_datum_among_many():
    data = np.random.default_rng(0).standard_normal(400)
    data[7] = 9.25
    unit = dawf.Gaussian(sd=1)
    problem = dawf.InverseProblem(prior=unit, forward=lambda u: u + 0 * data, data=data, noise=unit)
    with pytest.warns(dawf.DawfWarning, match="The datum 9.25 lies 9 standard deviations"):
        dawf.run(problem, dawf.PCN(thin=2, warmup=500))


def test_a_filters_estimates_include_its_smoother_and_its_forecast():
    unit = dawf.Gaussian(sd=1)
    problem = dawf.FilteringProblem(
        initial=unit, advance=np.eye(1), data=[3.0, 6.0], times=[1, 2], noise=unit
    )
    result = dawf.run(problem, dawf.ETKF(members=4000, lag=2, lead_times=[1]), quiet=True)
    means = dawf.report.estimates(result).set_index(["estimate", "time"])["mean"]
    exact = {("filtered", 1): 1.5, ("smoothed", 1): 3, ("forecast", 3): 3}
    np.testing.assert_allclose(
        means[list(exact)], list(exact.values()), atol=SIGMAS * 2 / 4000**0.5
    )


def test_a_run_that_has_stopped_gets_a_page_too(tmp_path, commit_every_step):
    linear, calls = Linear(), iter(range(10**6))

    def forward(u):
        if next(calls) == 300:
            raise MemoryError
        return linear.matrix @ u

    with pytest.raises(dawf.Stopped):
        short_run(
            linear.problem(forward=forward), dawf.PCN(warmup=20, thin=1), store=tmp_path / "a"
        )
    text = page_of(tmp_path / "a", tmp_path).text
    assert all(each in text for each in ("not finished", "Repeat the command", "Traces"))
    dawf.report.export(tmp_path / "a", tmp_path / "a.nc")
    assert xr.open_datatree(tmp_path / "a.nc")["posterior"]["u"].notnull().all()


def lorenz():
    return dawf.twin(
        initial=dawf.Gaussian(mean=np.full(16, 3.0), sd=1),
        advance=Lorenz96(),
        noise=dawf.Gaussian(sd=1),
        times=0.05 * np.arange(1, 30),
    )


def field_problem():
    points = {"x": np.linspace(0, 1, 6), "y": np.linspace(0, 2, 4)}
    forward = dawf.differentiable(lambda u: u, adjoint=lambda u, v: v)
    prior, noise = dawf.Matern(points=points, length=0.5), dawf.Gaussian(sd=0.3)
    return dawf.InverseProblem(prior=prior, forward=forward, data=prior.draw(), noise=noise)


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (
            lambda: short_run(lorenz(), dawf.ETKF(members=20)),
            {"state", "fields", "error and spread", "innovations", "ranks"},
        ),
        (
            lambda: short_run(field_problem(), dawf.MAP(starts=1)),
            {"prior and posterior", "fields", "fit"},
        ),
        (
            lambda: short_run(Linear().problem(), dawf.SMC(particles=200)),
            {"prior and posterior", "fit", "ladder"},
        ),
        (
            lambda: dawf.sweep(lambda n, kind: {"error": 1 / n}, {"n": [1, 2, 4], "kind": ["$"]}),
            {"rates"},
        ),
    ],
    ids=["filter", "field", "SMC", "sweep"],
)
def test_each_kind_of_result_gets_its_figures_and_tables(make, expected, tmp_path):
    result = make()
    assert dawf.report.figures(result).keys() == expected
    assert page_of(result, tmp_path).tags.count("img") == len(expected)
    assert len(dawf.report.estimates(result)) >= 3


def test_a_page_replaces_only_an_earlier_page(tmp_path):
    result = dawf.sweep(lambda n: {"error": n}, {"n": [1]}, quiet=True)
    for _ in range(2):
        page_of(result, tmp_path)
    (tmp_path / "page.html").write_text("my notes")
    with pytest.raises(dawf.InputError, match="exists"):
        page_of(result, tmp_path)
    assert (tmp_path / "page.html").read_text() == "my notes"


def test_a_filter_whose_noise_is_far_too_large_is_not_trusted(tmp_path):
    parts = {"initial": dawf.Gaussian(sd=1), "advance": [[1.0]], "noise": dawf.Gaussian(sd=10)}
    problem = dawf.FilteringProblem(data=np.random.default_rng(0).normal(size=60), **parts)
    assert "far smaller" in page_of(short_run(problem, dawf.Kalman()), tmp_path).text
