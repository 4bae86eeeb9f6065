"""Which plots a result gets, and how they are laid out."""

import math
import os
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from dawf.core.errors import InputError
from dawf.report.filter_plots import error, innovations, ranks, state
from dawf.report.fit_plot import fit, measured_variables
from dawf.report.sampler_plots import field, ladder, marginal, trace
from dawf.report.study_plots import measured, rates
from dawf.report.view import SMALL, View

MAX_PANELS = 12
MAX_VARIABLES = 6
Panels = list[Callable[..., Any]]


def figures(result: Any) -> dict[str, Figure]:
    """Every standard figure that this result allows, by name."""
    view = View.of(result)
    panels = _of_filter(view) if view.timed else _of_posterior(view)
    panels["rates"] = [partial(rates, name=name) for name in measured(view)]
    return {name: _grid(view, each[:MAX_PANELS]) for name, each in panels.items() if each}


def write_pdfs(
    result: Any, folder: str | os.PathLike[str], more: Mapping[str, Figure] = {}
) -> None:
    """A PDF of each standard figure, and of any `more`, with fonts that journals accept."""
    from matplotlib import rc_context

    drawn = {**figures(result), **more}
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        with rc_context({"pdf.fonttype": 42}):
            for name, figure in drawn.items():
                figure.savefig(Path(folder, re.sub(r"[^\w-]", "-", name) + ".pdf"))
    except OSError as problem:
        raise InputError(f"Cannot write to {folder}: {problem.strerror}.") from None


def _of_posterior(view: View) -> dict[str, Panels]:
    values = _values(view, [name for name in view.moments if name in view.group("posterior")])
    chains = "ladder" in view.tree.children
    tempered = view.group("stages") or view.group("ladder").sizes.get("rung", 1) > 1
    return {
        "prior and posterior": [partial(marginal, **each) for each in values],
        "fields": _fields(view),
        "fit": _fits(view) if view.group("predicted") else [],
        "traces": [
            partial(trace, **each) for each in [{"name": "misfit"}, *values] if chains and values
        ],
        "ladder": [ladder] if tempered else [],
    }


def _of_filter(view: View) -> dict[str, Panels]:
    names = [name for name in view.moments if view.over_time(name)]
    filtered = names[:MAX_VARIABLES] if view.timed == "analysis" else []
    ranked = filtered if "rank_histogram" in view.group("scores") else []
    return {
        "state": [partial(state, **each) for each in _values(view, names)],
        "fields": _fields(view),
        "error and spread": [partial(error, name=name) for name in filtered],
        "innovations": [innovations, *_fits(view)] if view.group("innovation") else [],
        "ranks": [partial(ranks, name=name) for name in ranked],
    }


def _values(view: View, names: list[str]) -> list[dict[str, Any]]:
    """Each variable's first value comes before any one's second, in case they cannot all fit."""
    pairs = [(rank, name, int(i)) for name in names for rank, i in enumerate(view.shown(name))]
    kept = sorted(pairs, key=lambda pair: pair[0])[:MAX_PANELS]
    return [{"name": pair[1], "index": pair[2]} for pair in pairs if pair in kept]


def _fits(view: View) -> Panels:
    return [partial(fit, name=name) for name in measured_variables(view)]


def _fields(view: View) -> Panels:
    large = [name for name in view.moments if math.prod(view.shape(name)) > SMALL]
    return [
        partial(field, name=name, moment=moment)
        for name in large[:MAX_VARIABLES]
        for moment in ("mean", "sd")[: len(view.shape(name))]
    ]


def _grid(view: View, panels: Panels) -> Figure:
    columns = 2 if len(panels) in (2, 4) else min(3, len(panels))
    rows, (width, height) = (
        math.ceil(len(panels) / columns),
        {1: (7, 3.8), 2: (5, 3.4), 3: (3.4, 2.5)}[columns],
    )
    figure = Figure(figsize=(columns * width, rows * height), layout="constrained")
    for number, draw in enumerate(panels, start=1):
        draw(view, ax=figure.add_subplot(rows, columns, number))
    return figure
