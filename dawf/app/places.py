"""Where the files that a pipeline names are."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dawf.core.errors import InputError
from dawf.core.settings import validated


@dataclass(frozen=True)
class Places:
    folder: Path
    """The pipeline file's own."""
    typed: Collection[str]
    """The keys that were set on the command line."""
    failed_solves: Path

    def locate(self, key: str, given: Any) -> Path:
        """Relative to the pipeline. One that was typed may be relative to the current folder."""
        path = validated(given, Path, key).expanduser()
        beside, here = (self.folder / path).resolve(), path.resolve()
        if key not in self.typed or here == beside or not here.exists():
            return beside
        if beside.exists():
            raise InputError(f"{key} may be {here} or {beside}. Give the whole path.")
        return here
