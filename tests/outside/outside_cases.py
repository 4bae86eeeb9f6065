"""One problem, as Python, as a C program and on a UM-Bridge server."""

import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
from cluster_tools import need
from helpers import short_run
from scipy import stats

import dawf

HERE = Path(__file__).parent
TABLE = pd.DataFrame({"time": [1.0, 2, 4], "value": [0.8, 0.6, 0.4], "error": 0.2})
METHOD = dawf.PCN(chains=2, warmup=10, draws=20, thin=1, reference="prior")


def curve(p, rows):
    return p["a"] / (1 + p["b"] * rows["time"])


def failing_curve(p, rows):
    return curve(p, rows) * (np.nan if p["a"] > 1.3 else 1)


def problem(forward):
    prior = dawf.Independent({"a": dawf.Gaussian(mean=1, sd=0.4), "b": stats.lognorm(0.5, 0, 0.5)})
    return dawf.InverseProblem(prior=prior, forward=forward, data=dawf.read_data(TABLE))


def posterior(forward, **options):
    return short_run(problem(forward), METHOD, **options)["posterior"].to_dataset().load()


def build(folder):
    need(shutil.which("cc"), "a C compiler")
    command = ["cc", "-ffp-contract=off", HERE / "solver.c", "-o", folder / "solver"]
    subprocess.run(command, check=True)
    (folder / "input.template").write_text("{{ a }} {{ b }}\n{{ rows.time }}\n")
    return folder


def program(folder, fault="", mark="", **options):
    return dawf.Executable(
        command=["./solver", fault, mark],
        templates={"input.txt": "input.template"},
        output="output.txt",
        folder=folder,
        **options,
    )


@contextmanager
def serving():
    """The server's process and its URL."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, HERE / "server.py"], **pipes) as process:
        try:
            yield process, f"http://127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.kill()


def compare(folder, backend):
    with serving() as (_, url):
        models = [program(Path(folder)), dawf.UMBridge(url=url, name="curve")]
        for model in models:
            assert posterior(model, backend=backend).equals(posterior(curve))
