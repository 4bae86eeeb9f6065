"""Each error against the size of the ensemble, in L² and L⁴, with its fitted rate."""

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import dawf


def draw(result: xr.DataTree) -> dict[str, Figure]:
    study = result["study"]
    figure = Figure(figsize=(11, 8.5), layout="constrained")
    mean, covariance, member, white = figure.subplots(2, 2).flat
    for colour, name in zip(("C0", "C1"), study["filter"].values, strict=True):
        rates(mean, study["mean_error"].sel(filter=name), name, colour)
        rates(covariance, study["covariance_error"].sel(filter=name), name, colour)
    rates(member, study["member_error"], "EnKF", "C0")
    mean.set_title("Mean, from the Kalman filter's")
    covariance.set_title("Covariance, in Hilbert–Schmidt norm")
    member.set_title("Member 1, from its twin with the exact gain")

    for errors in norm(study["white_noise_error"], 2):
        white.loglog(errors["observed"], errors, "o-", label=f"N = {int(errors['members']):,}")
    white.set(
        title="Mean, with white-noise data", xlabel="coefficients observed", ylabel="RMS error"
    )
    white.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return {"convergence": figure}


def norm(errors: xr.DataArray, p: int) -> xr.DataArray:
    return (errors**p).mean("replicate") ** (1 / p)


def rates(ax: Axes, errors: xr.DataArray, name: str, colour: str) -> None:
    for p, style, space in ((2, "o-", "L²"), (4, "s--", "L⁴")):
        fit = dawf.fit_rate(errors, "members", p=p)
        label = f"{name}, {space}: rate {fit['rate']:.3f} ± {fit['high'] - fit['rate']:.3f}"
        ax.loglog(
            errors["members"], norm(errors, p), style, color=colour, markersize=4, label=label
        )
    ax.set(xlabel="members N", ylabel="error")
    ax.legend()
