"""Zarr's local store, made safe against power cuts."""

import asyncio
import uuid
from pathlib import Path

from zarr.core.buffer import Buffer
from zarr.storage import LocalStore

from dawf.store.files import replacing, sync_folder
from dawf.store.journal import Journal


class DurableStore(LocalStore):
    """A chunk that gains rows is rewritten whole, so it must be synced before it is renamed."""

    def __init__(self, root: Path, *, read_only: bool = False) -> None:
        super().__init__(root, read_only=read_only)
        self._changed: set[Path] = set()

    async def set(self, key: str, value: Buffer) -> None:
        await asyncio.to_thread(self._write, key, value)

    def sync(self) -> None:
        while self._changed:
            sync_folder(self._changed.pop())

    def _write(self, key: str, value: Buffer) -> None:
        path = self.root / key
        if not path.parent.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            self._changed.update(self.root / folder for folder in Path(key).parents)
        with replacing(path, Journal(self.root).scratch / uuid.uuid4().hex) as file:
            file.write(value.as_buffer_like())
        self._changed.add(path.parent)
