"""A lake that fills at an unknown rate, and drains in proportion to its level."""

import numpy as np


def advance(state, t0, t1, *, drainage):
    """Times are days since the first date. A variable that is left out stays as it is."""
    steady = state["inflow"] / drainage
    return {"level": steady + (state["level"] - steady) * np.exp(-drainage * (t1 - t0))}
