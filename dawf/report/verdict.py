"""Whether a result can be trusted and, if not, what to change."""

from typing import NamedTuple

import numpy as np

from dawf.report.fit_plot import predictions
from dawf.report.view import View
from dawf.stats.scores import poor_fit
from dawf.store.status import as_lines, status

TOO_SMALL, ENOUGH_DATA = 0.2, 50
APPROXIMATE = ("MAP", "ESMDA")


class Judgement(NamedTuple):
    kind: str
    """good, doubtful or unfinished."""
    headline: str
    advice: list[str]
    facts: list[str]


def judge(view: View) -> Judgement:
    attrs = view.tree.attrs
    if "summary" not in attrs:
        facts = as_lines(status(view.store)) if view.store else []
        advice = [
            "Let it finish, or repeat its command if it has stopped. Only then is it checked."
        ]
        return Judgement(
            "unfinished", "Do not rely on this yet: the run is not finished.", advice, facts
        )
    advice, facts = list(attrs.get("warnings", [])), list(attrs["summary"])
    if view.group("predicted") and not view.group("fit"):  # ES-MDA judges its own
        table = predictions(view)
        squares = (((table["data"] - table["mean"]) / table["noise_sd"]) ** 2).values
        if (squares := squares[np.isfinite(squares)]).size:
            facts.append(f"Fit: mean square {squares.mean():.2f} of the noise's")
        if squares.size and poor_fit(squares.mean(), squares.size):
            advice.append(
                f"The model does not fit the data: its residuals are {squares.mean() ** 0.5:.2g} "
                "times the noise, so the intervals may be far too narrow. Check the model, the "
                "units, the prior's range and the noise level."
            )
    innovation = view.group("innovation")
    if (
        innovation
        and innovation["count"].sum() >= ENOUGH_DATA
        and innovation["chi_squared"].mean() < TOO_SMALL
    ):
        advice.append(
            "The innovations are far smaller than the filter expects, so it makes little use of "
            "the data. Lower the noise, the model noise or the inflation."
        )
    if advice:
        return Judgement("doubtful", "Do not trust this result as it stands.", advice, facts)
    if attrs.get("method", {}).get("name") in APPROXIMATE:
        headline = "This result passed its checks, but it is an approximation."
        return Judgement(
            "good", headline, ["Where the tails matter, check it with PCN or SMC."], facts
        )
    return Judgement("good", "This result can be trusted: it passed every check.", [], facts)
