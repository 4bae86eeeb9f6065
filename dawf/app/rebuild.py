"""The problem behind a store. Its code is dawf's own, or of a pipeline that the user names."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dawf.app.pipeline import Pipeline
from dawf.core.errors import InputError
from dawf.store.journal import Journal


def problem_of(store: Path, name: str | None, overrides: Sequence[str]) -> Any:
    attrs = Journal(store).read().attrs
    record = attrs.get("pipeline", {})
    if name is None and "shipped" in record and not overrides:
        return Pipeline.of_record(record, attrs["seed"]).problem()
    if name is None:
        raise InputError(
            f"A store never chooses code to run, so name the pipeline of {store} with --pipeline."
        )
    arguments = [
        f"problem.{key}={json.dumps(value, ensure_ascii=False)}"
        for key, value in record.get("problem", {}).items()
        if key != "function" and value is not None and not isinstance(value, dict)
    ]
    return Pipeline.load(name, [*arguments, f"run.seed={attrs['seed']}", *overrides]).problem()
