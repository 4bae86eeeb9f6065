"""The settings of `read_data`."""

from typing import Annotated, Any, Literal

import pydantic

from dawf.core.settings import Count, settings
from dawf.problem.data.clock import TimeUnit

Names = Annotated[tuple[str, ...], pydantic.Field(min_length=1)]


@settings
class Options:
    time: str | Names | Literal[False] | None = None
    """Several columns, such as a date and an hour, are joined."""
    x: str | Literal[False] | None = None
    y: str | Literal[False] | None = None
    z: str | Literal[False] | None = None
    variable: str | Literal[False] | None = None
    value: str | Names | None = None
    error: str | dict[str, str] | Literal[False] | None = None
    units: str | dict[str, str] | None = None
    missing: tuple[str | float, ...] | None = None
    sort: bool | None = None

    dates: str | Literal[False] | None = None
    time_unit: TimeUnit = "days"
    start: Any = None

    decimal: Literal[".", ","] | None = None
    separator: Annotated[str, pydantic.Field(min_length=1, max_length=1)] | None = None
    encoding: str = "utf-8-sig"
    sheet: str | None = None
    header_row: Count | None = None
    skip_rows: tuple[Count, ...] = ()

    @property
    def named_columns(self) -> list[str]:
        given = (self.time, self.x, self.y, self.z, self.variable, self.value, self.error)
        lists = ([each] if isinstance(each, str) else each for each in given if each)
        return [name for each in lists for name in each]
