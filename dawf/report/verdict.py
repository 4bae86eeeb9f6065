"""Whether a result can be trusted and, if not, what to change."""

from typing import NamedTuple

from dawf.report.view import View
from dawf.store.status import as_lines, status

CHECKS = {"diagnostics", "innovation", "distance", "prediction"}  # groups of a checked result
APPROXIMATE = ("MAP", "ESMDA")


class Judgement(NamedTuple):
    kind: str
    """good, doubtful, or unsure."""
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
            "unsure", "Do not rely on this yet: the run is not finished.", advice, facts
        )
    advice, facts = list(attrs.get("warnings", [])), list(attrs["summary"])
    if advice:
        return Judgement("doubtful", "Do not trust this result as it stands.", advice, facts)
    if attrs.get("method", {}).get("name") in APPROXIMATE:
        headline = "This result passed its checks, but it is an approximation."
        return Judgement(
            "good", headline, ["Where the tails matter, check it with PCN or SMC."], facts
        )
    if view.group("study"):
        advice = ["A sweep is as exact as the method and the measure of its points."]
        return Judgement("good", "No point of this sweep warned.", advice, facts)
    if not CHECKS & view.tree.children.keys():
        return Judgement(
            "unsure", "It finished, but dawf has no checks for this method.", [], facts
        )
    return Judgement("good", "This result can be trusted: it passed every check.", [], facts)
