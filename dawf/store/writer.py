"""Streaming a run to Zarr: rows first, then the checkpoint, and the commit record last."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
import zarr
from zarr.codecs import Crc32cCodec, ZstdCodec

from dawf.core.protocols import Plan, Records, Series, State, Tables
from dawf.store import checkpoint, reader
from dawf.store.durable import DurableStore
from dawf.store.files import replacing, sync_folder
from dawf.store.journal import Commit, Journal
from dawf.store.location import clear, discard

CHUNK_BYTES = 2**22
MAX_CHUNK_ROWS = 2**14


class StoreWriter:
    def __init__(self, journal: Journal, plan: Plan, last: Commit | None) -> None:
        """Carry on after the commit `last`, or start afresh. The caller holds the claim."""
        self.journal, self.series, self.constants = journal, plan.series, plan.constants
        self.zarr = DurableStore(journal.store)
        self.number = last.number if last else 0
        self.lengths = {group: last.lengths[group][1] if last else 0 for group in plan.series}
        if last:
            self._reopen(last)
        else:
            self._create(plan.fingerprint())
        self.arrays = {
            group: {name: self._allocate(group, series, name) for name in series.growing}
            for group, series in plan.series.items()
        }

    def append(self, records: Records) -> None:
        for group, series in self.series.items():
            self.lengths[group] = series.write(
                self.arrays[group], self.lengths[group], group, records
            )

    def commit(self, commit: Commit, state: State, tables: Tables) -> None:
        self.zarr.sync()
        commit = replace(
            commit,
            number=self.number + 1,
            lengths={group: (self.series[group].dim, n) for group, n in self.lengths.items()},
            constants=list(self.constants),
        )
        with replacing(
            self.journal.checkpoint(commit.slot), self.journal.scratch / "state"
        ) as file:
            checkpoint.write_checkpoint(file, commit.number, state, tables)
        sync_folder(self.journal.folder)
        self.journal.write(commit)
        self.journal.blank.unlink(missing_ok=True)
        self.number = commit.number

    def finish(self, commit: Commit, state: State, tables: Tables) -> None:
        """Make the store plain Zarr, which needs no dawf to read."""
        for group, table in tables.items():
            self._write_group(group, table)
        zarr.open_group(self.zarr, use_consolidated=False).attrs.put(commit.attrs)
        with warnings.catch_warnings():
            # Zarr remarks on dawf's own folder, and that consolidation is an extension.
            warnings.filterwarnings("ignore", "Object at|Consolidated metadata")
            zarr.consolidate_metadata(self.zarr)
        self.commit(commit, state, tables)

    def result(self) -> xr.DataTree:
        return reader.open(self.journal.store)

    def _create(self, fingerprint: State) -> None:
        clear(self.journal)
        with replacing(self.journal.fingerprint, self.journal.scratch / "fingerprint") as file:
            checkpoint.write_arrays(file, fingerprint)
        self._write_root()
        for group, table in self.constants.items():
            self._write_group(group, table)
        for group, series in self.series.items():
            self._write_group(group, series.template.drop_vars(series.growing))

    def _reopen(self, last: Commit) -> None:
        """Withdraw the finishing touches, which more rows would make stale."""
        self.journal.write(replace(last, finished=False))
        self._write_root()
        for entry in self.journal.store.iterdir():
            if entry.name not in self.series | self.constants and (entry / "zarr.json").is_file():
                discard(self.journal, entry.name)

    def _write_root(self) -> None:
        root = zarr.open_group(self.zarr, mode="a", zarr_format=3, use_consolidated=False)
        root.attrs.put({})

    def _write_group(self, group: str, table: xr.Dataset) -> None:
        discard(self.journal, group)
        # Fixed-width text has no type in Zarr 3.
        text = {
            name: each.astype(object)
            for name, each in table.variables.items()
            if each.dtype.kind == "U"
        }
        table = table.drop_encoding().assign(text)
        table.to_zarr(self.zarr, group=group, mode="a", consolidated=False, zarr_format=3)

    def _allocate(self, group: str, series: Series, name: str) -> zarr.Array:
        """An array of its final length: readers are safe only while the shape stands still."""
        variable, shape = series.template[name], series.shape(name, series.length)
        if (self.journal.store / group / name / "zarr.json").exists():
            array = zarr.open_array(self.zarr, path=f"{group}/{name}", mode="r+")
            if array.shape != shape:
                array.resize(shape)
            return array
        narrow = series.bytes_per_row(name) < 2**14
        return zarr.create_array(
            self.zarr,
            name=f"{group}/{name}",
            shape=shape,
            chunks=_chunks(series, name),
            dtype=variable.dtype,
            fill_value=np.nan if variable.dtype.kind == "f" else -1,
            # Draws hardly compress. It pays only where a chunk is likely to stay mostly empty.
            compressors=ZstdCodec(level=1, checksum=True) if narrow else Crc32cCodec(),
            dimension_names=[str(dim) for dim in variable.dims],
            attributes=_attributes(variable),
        )


def _chunks(series: Series, name: str) -> tuple[int, ...]:
    """Megabytes each, since cluster file systems limit the number of files."""
    rows = min(MAX_CHUNK_ROWS, CHUNK_BYTES // max(1, series.bytes_per_row(name)))
    chunks = [max(1, length) for length in series.shape(name, rows)]
    while np.prod(chunks) * 8 > 4 * CHUNK_BYTES:
        longest = int(np.argmax(chunks))
        chunks[longest] = -(-chunks[longest] // 2)
    return tuple(chunks)


def _attributes(variable: xr.DataArray) -> dict[str, Any]:
    """xarray finds a variable's other coordinates by this attribute."""
    labels = [str(name) for name in variable.coords if name not in variable.dims]
    return variable.attrs | ({"coordinates": " ".join(labels)} if labels else {})
