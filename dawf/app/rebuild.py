"""The problem behind a store. Its code is dawf's own, or of a pipeline that the user names."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dawf.app.pipeline import Pipeline
from dawf.store.journal import Journal


def problem_of(store: Path, name: str | None, overrides: Sequence[str]) -> Any:
    attrs = Journal(store).read().attrs
    return Pipeline.of_record(attrs.get("pipeline", {}), attrs["seed"], name, overrides).problem()
