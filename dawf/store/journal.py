"""A store's own folder: the commit record and the checkpoints.

Only the standard library is used here, so that `dawf status` is instant.
"""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from dawf.core.errors import InputError
from dawf.store.files import replacing, sync_folder

FORMAT = 1
FOLDER = "_dawf"


@dataclass(frozen=True)
class Commit:
    """Everything that says what a store holds. It is written last."""

    attrs: dict[str, Any]
    """What becomes the attributes of the result: settings, seed, versions, warnings."""
    stages: list[tuple[str, int]]
    step: int = 0
    finished: bool = False
    number: int = 0
    lengths: dict[str, tuple[str, int]] = field(default_factory=dict)
    """For each growing group, its dimension and committed length."""
    constants: list[str] = field(default_factory=list)
    health: dict[str, Any] = field(default_factory=dict)
    seconds: float = 0.0
    """Spent on the run so far."""
    format: int = FORMAT

    @property
    def slot(self) -> int:
        return self.number % 2

    @property
    def steps(self) -> int:
        return sum(steps for _, steps in self.stages)


class Journal:
    def __init__(self, store: Path) -> None:
        self.store, self.folder = store, store / FOLDER
        self.record, self.scratch = self.folder / "commit.json", self.folder / "scratch"
        self.fingerprint = self.folder / "fingerprint.npz"
        self.blank = self.folder / "blank"
        """Exists while nothing in the store is worth keeping."""

    def checkpoint(self, slot: int) -> Path:
        return self.folder / f"checkpoint-{slot}.npz"

    def read(self) -> Commit:
        if not self.record.is_file():
            if self.folder.is_dir():
                raise InputError(f"Nothing has been committed to {self.store} yet.")
            reason = "is not a dawf store" if self.store.exists() else "does not exist"
            raise InputError(f"{self.store} {reason}.")
        try:
            fields = json.loads(self.record.read_bytes())
            if (version := fields["format"]) == FORMAT:
                return Commit(**fields)
        except (ValueError, TypeError, KeyError, RecursionError) as error:
            raise InputError(f"{self.record} is damaged: {error}.") from None
        raise InputError(f"{self.store} has format {version}, from a newer dawf. Upgrade dawf.")

    def mark(self) -> str:
        """Changes with every commit."""
        record = self.record.read_bytes() if self.record.exists() else b""
        return hashlib.sha256(record).hexdigest()[:16]

    def write(self, commit: Commit) -> None:
        with replacing(self.record, self.scratch / "commit") as file:
            file.write(json.dumps(asdict(commit), indent=1).encode())
        sync_folder(self.folder)
