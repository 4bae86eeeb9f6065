"""Readers, reports and exports. A reader's command is `dawf check`."""

import itertools
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from cases.problems import inverse
from timing import Case, Timing, best_seconds, command

import dawf

CHECKED = """
[problem]
function = "problem.py:level"
[data]
file = "{}"
[method]
name = "PCN"
"""
PROBLEM = """
import dawf
def level(data):
    shape = data.array.shape
    return dawf.InverseProblem(
        prior=dawf.Gaussian(sd=1), forward=lambda u: u + 0 * data.values.reshape(shape), data=data
    )
"""
FORMATS = {
    "plain.csv": (
        partial(pd.DataFrame.to_csv, index=False),
        partial(pd.read_csv, parse_dates=["time"]),
    ),
    "comma.csv": (
        partial(
            pd.DataFrame.to_csv, index=False, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M"
        ),
        partial(pd.read_csv, sep=";", decimal=",", parse_dates=["time"], dayfirst=True),
    ),
    "book.xlsx": (partial(pd.DataFrame.to_excel, index=False), pd.read_excel),
    "table.nc": (
        lambda table, path: table.set_index("time").to_xarray().to_netcdf(path),
        xr.load_dataset,
    ),
    "table.zarr": (
        lambda table, path: table.set_index("time").to_xarray().to_zarr(path),
        partial(xr.load_dataset, engine="zarr"),
    ),
}


def reader(name: str, rows: int) -> Timing:
    rng, (write, read) = np.random.default_rng(0), FORMATS[name]
    columns = {"x": rng.random(rows), "value": rng.normal(size=rows), "error": 1 + rng.random(rows)}
    write(
        pd.DataFrame(
            {"time": pd.date_range("2020-01-13", periods=rows, freq="min")} | columns
        ).round(5),
        name,
    )
    Path("problem.py").write_text(PROBLEM)
    Path("check.toml").write_text(CHECKED.format(name))
    ours, floor = (best_seconds(partial(each, name)) for each in (dawf.read_data, read))
    return Timing(ours, floor, *command("check", "check.toml"))


def output(name: str, draws: int) -> Timing:
    method = dawf.PCN(draws=draws // 4, thin=1, warmup=100, reference="prior")
    dawf.run(inverse(size=1003, seconds=0), method, store="run.zarr", quiet=True)
    write, verb = (
        (dawf.report.write_html, "report") if name == "html" else (dawf.report.export, "export")
    )
    names = (f"{number}.{name}" for number in itertools.count())
    floor = best_seconds(lambda: dawf.open("run.zarr")["posterior"]["u"].values)
    ours = best_seconds(lambda: write("run.zarr", next(names)))
    return Timing(ours, floor, *command(verb, "run.zarr", f"--out={next(names)}"))


ROWS, DRAWS = (100, 100_000, 1_000_000), (400, 8000, 80_000)
CASES = [
    Case("CSV with dates", partial(reader, "plain.csv"), ROWS, "rows", "pandas, told the format"),
    Case(
        "CSV with decimal commas",
        partial(reader, "comma.csv"),
        ROWS,
        "rows",
        "pandas, told the format",
    ),
    Case("Excel", partial(reader, "book.xlsx"), (100, 5000, 50_000), "rows", "pandas"),
    Case("NetCDF", partial(reader, "table.nc"), ROWS, "rows", "xarray"),
    Case("Zarr", partial(reader, "table.zarr"), ROWS, "rows", "xarray"),
    Case("report", partial(output, "html"), DRAWS, "draws of 1,003 values", "reading the draws"),
    Case("export to CSV", partial(output, "csv"), DRAWS, "draws", "reading the draws"),
    Case("export to NetCDF", partial(output, "nc"), DRAWS, "draws", "reading the draws"),
]
