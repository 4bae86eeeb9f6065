"""What a column's heading says."""

import re
import unicodedata
from typing import Any

ROLES = {
    "time": ("time", "date", "datetime", "date_time", "timestamp"),
    "x": ("x",),
    "y": ("y",),
    "z": ("z",),
    "variable": ("variable", "quantity"),
    "value": ("value",),
    "error": ("error", "sd", "std", "sigma", "uncertainty"),
}
TIME_UNITS = ("year", "month", "day", "hour", "minute", "second")
OTHER_TIMES = ("t", *TIME_UNITS, *(f"{unit}s" for unit in TIME_UNITS))
"""Taken for the time only if no column has one of its usual names."""
POSITIONS = ("x", "y", "z", "lon", "longitude", "lat", "latitude")
UNITS = ("unit", "units")
KNOWN = {*OTHER_TIMES, *POSITIONS, *(name for names in ROLES.values() for name in names)}


def tidy_text(cell: Any) -> str:
    return unicodedata.normalize("NFC", str(cell)).strip()


def split_unit(heading: Any) -> tuple[str, str]:
    """From "Level (m)" or "Level [m]" to the name and the unit."""
    text = tidy_text(heading)
    found = re.fullmatch(r"([^(\[（［]*)[(\[（［](.*)[)\]）］]", text)
    return (found[1].strip(), found[2].strip()) if found else (text, "")


def key(name: Any) -> str:
    """The same for a name in any case and spacing, and with or without its unit."""
    return "_".join(unicodedata.normalize("NFKC", split_unit(name)[0]).lower().split())
