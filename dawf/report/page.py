"""One HTML page that needs no network, no script and no other file."""

import base64
import io
import json
import math
import os
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from dawf.report.estimates import estimates
from dawf.report.figures import figures
from dawf.report.output import new_file
from dawf.report.verdict import judge
from dawf.report.view import SMALL, View, tick

MAX_ROWS = 60
SIGNATURE = b'<!DOCTYPE html>\n<html lang="en" data-made-by="dawf">'
CAPTIONS = {
    "prior and posterior": "Where a posterior is no narrower than its prior, the data say little.",
    "fields": "The variables with many values. Of a filter or a forecast, at its last time.",
    "fit": "The data should scatter about the prediction by about their noise.",
    "traces": "Chains that have converged overlap in one level band.",
    "ladder": "Swaps should be accepted about equally often, and over 30% of the time.",
    "state": "The mean, with its 95% band.",
    "error and spread": "The spread should be like the error, which is known only with a truth.",
    "innovations": "The data less their forecast, in units of its expected error. The mean square "
    "should be near 1, and the mean near 0. Beside it, the data and their forecast.",
    "ranks": "Flat is right. A U means too little spread, and a hump too much.",
    "rates": "What was measured. A rate is a slope on these logarithmic axes.",
}


def write_html(
    result: Any,
    path: str | os.PathLike[str],
    more: Mapping[str, Figure | bytes] = {},
    *,
    overwrite: bool = False,
) -> None:
    """`more` are further figures, or PNG images. Only an earlier report is replaced unasked."""
    view, path = View.of(result), Path(path).expanduser()
    if path.is_file():
        with path.open("rb") as earlier:
            overwrite |= earlier.read(len(SIGNATURE)) == SIGNATURE
    with new_file(path, overwrite) as scratch:
        scratch.write_bytes(_render(view, more).encode())


def _render(view: View, more: Mapping[str, Figure | bytes]) -> str:
    attrs, table = view.tree.attrs, estimates(view, whole=False)
    sections: list[tuple[str, Figure | bytes, str]] = [
        (name, each, CAPTIONS[name]) for name, each in figures(view).items()
    ]
    sections += [(name, each, "One of the pipeline's own figures.") for name, each in more.items()]
    settings = {
        name: attrs[name]
        for name in ("method", "seed", "pipeline", "solves", "environments")
        if name in attrs
    }
    source = files(__package__).joinpath("page.html").read_text("utf-8")
    return (
        jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
        .from_string(source)
        .render(
            title=attrs.get("pipeline", {}).get("name")
            or (view.store.name if view.store else "Result"),
            subtitle=" · ".join(
                filter(
                    None,
                    [attrs.get("method", {}).get("name"), view.store.name if view.store else ""],
                )
            ),
            verdict=judge(view),
            columns=[(name, table[name].dtype.kind in "iuf") for name in table],
            rows=[_cells(row) for _, row in table.head(MAX_ROWS).iterrows()],
            partial=len(table) > MAX_ROWS
            or any(math.prod(view.shape(name)) > SMALL for name in view.moments),
            sections=[
                (name[:1].upper() + name[1:], _png(each), note) for name, each, note in sections
            ],
            settings=json.dumps(settings, indent=2, ensure_ascii=False, default=str),
        )
    )


def _cells(row: pd.Series) -> list[str]:
    """An estimate gets the digits that its uncertainty warrants, and one more."""
    spread, cells = row.get("sd", row.get("standard error", math.nan)), []
    for name, value in row.items():
        form = {"R-hat": ".3f", "ESS": ",.0f", "sd": ".3g", "standard error": ".2g"}.get(name)
        if isinstance(value, pd.Timestamp):
            cells.append(tick(value.to_datetime64()))
        elif not isinstance(value, float):
            cells.append(str(value))
        elif name != "time" and not form and 0 < spread < math.inf and 0 < abs(value) < math.inf:
            digits = 3 + math.floor(math.log10(abs(value))) - math.floor(math.log10(spread))
            cells.append(f"{value:.{min(15, max(2, digits))}g}")
        else:
            cells.append(
                ""
                if math.isnan(value)
                else f"{value:{form or ('.10g' if name == 'time' else '.4g')}}"
            )
    return cells


def _png(figure: Figure | bytes) -> str:
    if isinstance(figure, Figure):
        figure.savefig(
            image := io.BytesIO(), format="png", dpi=110, pil_kwargs={"compress_level": 3}
        )
        figure = image.getvalue()
    return base64.b64encode(figure).decode()
