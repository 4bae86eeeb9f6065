"""What a method or a backend in a user's own file builds on. docs/architecture.md has examples."""

from dawf.backends.serial import Serial
from dawf.core.protocols import Backend, Plan, Series, Stage, Verdict
from dawf.core.randomness import Purpose, generator
from dawf.core.settings import settings
from dawf.methods.inverse_plan import InversePlan

__all__ = [
    "Backend",
    "InversePlan",
    "Plan",
    "Purpose",
    "Serial",
    "Series",
    "Stage",
    "Verdict",
    "generator",
    "settings",
]
