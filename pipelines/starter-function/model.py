"""A drug that leaves the blood at a steady rate. The data were made with dose 12 and rate 0.25."""

import numpy as np


def concentration(p, rows):
    """`p` holds the parameters by name. Return one value for each of the data's `rows`."""
    return p["dose"] * np.exp(-p["rate"] * rows["time"])
