"""The Kalman methods that a user names."""

from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import pydantic

from dawf.core.arrays import Array
from dawf.core.errors import InputError
from dawf.core.protocols import Plan
from dawf.core.settings import Count, Natural, Positive, settings
from dawf.core.variables import Layout
from dawf.methods.kalman.ensemble import Update
from dawf.methods.kalman.esmda import Smoothing
from dawf.methods.kalman.exact_plan import ExactFiltering
from dawf.methods.kalman.filtering import Filtering
from dawf.methods.kalman.localization import Geometry, Localization

MAX_MEMBERS = 10**8
MAX_LAG = 10_000
MAX_ITERATIONS = 1_000


def _as_localization(given: Any) -> Any:
    """A bare number is a half-width, and a pipeline file gives a table."""
    if isinstance(given, dict):
        return Localization(**given)
    return Localization(half_width=given) if isinstance(given, int | float) else given


def _as_tuple(given: Any) -> Any:
    if isinstance(given, np.ndarray):
        return given.tolist()
    return [given] if np.isscalar(given) else given


Members = Annotated[Count, pydantic.Field(ge=2, le=MAX_MEMBERS)]
Lag = Annotated[Natural, pydantic.Field(le=MAX_LAG)]
Share = Annotated[float, pydantic.Field(ge=0, le=1)]
Several = pydantic.BeforeValidator(_as_tuple)


@settings
class EnsembleMethod:
    """What the ensemble methods have in common.

    `inflation` multiplies the analysis anomalies. `relaxation` moves their spread that share of
    the way back to the forecast's, and so leaves alone what nothing observes. `rotate` mixes the
    members at random, keeping their mean and covariance. The run stops if more than `max_failed`
    of the members fail at once.
    """

    inflation: Positive = 1.0
    relaxation: Share = 0.0
    rotate: bool = False
    localization: Annotated[Localization | None, pydantic.BeforeValidator(_as_localization)] = None
    max_failed: Share = 0.25

    def update(self) -> Update:
        return Update(False, False, self.rotate, self.inflation, self.relaxation)

    def geometry(self, layout: Layout, active: Array | None, cov: Array | None) -> Geometry | None:
        if self.localization and cov is not None:
            raise InputError("Localisation needs independent noise: give it an `sd`, not a `cov`.")
        return Geometry(self.localization, layout, active) if self.localization else None


@settings
class EnsembleFilter(EnsembleMethod):
    """`members` defaults to all of a given ensemble, or else 100.

    With a `lag`, each state is also smoothed by that many later cycles. `lead_times` are forecast
    past the last observation. `keep` may name "ensemble" (the last), "members" (every cycle's) and
    "covariance". Outliers are always flagged, and left out with `drop_outliers`.
    """

    DEFAULT_MEMBERS: ClassVar[int] = 100

    members: Members | None = None
    lag: Lag = 0
    lead_times: Annotated[tuple[Positive, ...], Several] = ()
    keep: Annotated[tuple[Literal["ensemble", "members", "covariance"], ...], Several] = ()
    drop_outliers: bool = False

    def plan(self, problem: Any, seed: int) -> Plan:
        return Filtering(self, problem, seed)


@settings
class ETKF(EnsembleFilter):
    """The ensemble transform Kalman filter, by the symmetric root. Localised, it is the LETKF."""


@settings
class EnKF(EnsembleFilter):
    """The ensemble Kalman filter: each member sees its own perturbed data.

    `centred` perturbations add no error to the mean. `gain="exact"` uses the Kalman filter's gain
    on a linear problem, which makes the members independent.
    """

    centred: bool = True
    gain: Literal["ensemble", "exact"] = "ensemble"

    def __post_init__(self) -> None:
        if self.gain == "exact" and (
            self.lag or self.localization or self.drop_outliers or self.rotate
        ):
            raise InputError(
                "The exact gain allows no `lag`, `localization`, `rotate` or `drop_outliers`."
            )

    def update(self) -> Update:
        return super().update()._replace(perturbed=True, centred=self.centred)


@settings
class ESMDA(EnsembleMethod):
    """The ensemble smoother with multiple data assimilation, for an InverseProblem.

    `iterations` is a count, or the factors on the noise variance, which are then scaled so that
    their reciprocals sum to 1. It is exact only for linear Gaussian problems.
    """

    members: Members = 100
    iterations: (
        Annotated[Count, pydantic.Field(le=MAX_ITERATIONS)]
        | Annotated[tuple[Positive, ...], pydantic.Field(min_length=1, max_length=MAX_ITERATIONS)]
    ) = 4

    def weights(self) -> Array:
        given = self.iterations
        factors = np.ones(given) if isinstance(given, int) else np.array(given)
        return factors * (1 / factors).sum()

    def update(self) -> Update:
        return super().update()._replace(perturbed=True, centred=True)

    def plan(self, problem: Any, seed: int) -> Plan:
        return Smoothing(self, problem, seed)


@settings
class Kalman:
    """The Kalman filter, exact for linear Gaussian problems, with their evidence.

    `lag` is as for the ensemble filters, or "all" to smooth every state by all the data.
    """

    lag: Lag | Literal["all"] = 0
    lead_times: Annotated[tuple[Positive, ...], Several] = ()
    keep: Annotated[tuple[Literal["covariance"], ...], Several] = ()
    drop_outliers: bool = False

    def plan(self, problem: Any, seed: int) -> Plan:
        return ExactFiltering(self, problem, seed)
