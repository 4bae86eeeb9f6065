"""Streaming a run to Zarr: rows first, then the checkpoint, and the commit record last."""

import math
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
import zarr
from zarr.codecs import Crc32cCodec, ZstdCodec
from zarr.storage import MemoryStore

from dawf.core.errors import InputError
from dawf.core.protocols import Plan, Records, Series, State, Tables
from dawf.store import checkpoint, reader
from dawf.store.claim import Claim
from dawf.store.durable import DurableStore
from dawf.store.files import replacing, sync_folder
from dawf.store.journal import Commit, Journal
from dawf.store.location import clear, discard

CHUNK_BYTES = 2**22
MAX_CHUNK_ROWS = 2**14


class StoreWriter:
    def __init__(self, journal: Journal, claim: Claim, plan: Plan, last: Commit | None) -> None:
        """Carry on after the commit `last`, or start afresh."""
        claim.check()
        self.claim = claim
        self.journal, self.series, self.constants = journal, plan.series, plan.constants
        self.zarr = DurableStore(journal.store)
        self.last = last
        committed = last.lengths if last else {}
        self.lengths = {group: committed.get(group, ("", 0))[1] for group in plan.series}
        if last:
            # The finishing touches are withdrawn, since more rows would make them stale.
            kept = {group: each for group, each in committed.items() if each[1]}
            journal.write(replace(last, finished=False, lengths=kept, constants=[]))
        else:
            if journal.record.exists():
                self._rehearse()
            clear(journal)
        with replacing(journal.fingerprint, journal.scratch / "fingerprint") as file:
            parts = {"problem": plan.fingerprint(), "labels": plan.labels()}
            named = (
                (f"{kind}/{name}", each) for kind in parts for name, each in parts[kind].items()
            )
            checkpoint.write_arrays(file, named)
        self._lay_out(set(kept) if last else set())
        self.arrays = {
            group: {name: self._allocate(group, series, name) for name in series.growing}
            for group, series in plan.series.items()
        }

    def append(self, records: Records) -> None:
        self.claim.check()
        for group, series in self.series.items():
            self.lengths[group] = series.write(
                self.arrays[group], self.lengths[group], group, records
            )

    def commit(self, commit: Commit, state: State, tables: Tables) -> None:
        self.claim.check()
        self.zarr.sync()
        commit = replace(
            commit,
            number=self.last.number + 1 if self.last else 1,
            lengths={group: (self.series[group].dim, n) for group, n in self.lengths.items()},
            constants=list(self.constants),
        )
        with replacing(
            self.journal.checkpoint(commit.slot), self.journal.scratch / "state"
        ) as file:
            checkpoint.write_checkpoint(file, commit.number, state, tables)
        sync_folder(self.journal.folder)
        self.claim.check()
        self.journal.write(commit)
        self.journal.blank.unlink(missing_ok=True)
        self.last = commit

    def finish(self, commit: Commit, tables: Tables) -> None:
        """Make the store plain Zarr, which needs no dawf to read."""
        self.claim.check()
        for group, series in self.series.items():  # a run may have met its target early
            for name, array in (
                self.arrays[group].items() if self.lengths[group] < series.length else ()
            ):
                array.resize(series.shape(name, self.lengths[group]))
        for group, table in tables.items():
            self._write_group(group, table)
        zarr.open_group(self.zarr, use_consolidated=False).attrs.put(commit.attrs)
        with warnings.catch_warnings():
            # Zarr remarks on dawf's own folder, and that consolidation is an extension.
            warnings.filterwarnings("ignore", "Object at|Consolidated metadata")
            zarr.consolidate_metadata(self.zarr)
        self.zarr.sync()
        assert self.last
        # The checkpoint and the lengths stay as they were before the closing rows.
        closed = {name: getattr(commit, name) for name in ("attrs", "health", "seconds")}
        self.journal.write(replace(self.last, finished=True, **closed))

    def result(self) -> xr.DataTree:
        return reader.open(self.journal.store)

    def groups(self) -> Tables:
        return {node.path[1:]: node.to_dataset() for node in self.result().subtree}

    @property
    def _fixed_tables(self) -> Tables:
        labels = {
            group: each.template.drop_vars(each.growing) for group, each in self.series.items()
        }
        return {**self.constants, **labels}

    def _rehearse(self) -> None:
        """Find out what cannot be stored before an old run is removed to make way for it."""
        for group, table in self._fixed_tables.items():
            _write_table(MemoryStore(), group, table)

    def _lay_out(self, kept: set[str]) -> None:
        """Every group but the `kept` ones is made anew, or removed."""
        zarr.open_group(self.zarr, mode="a", zarr_format=3, use_consolidated=False).attrs.put({})
        roots = {group.split("/")[0] for group in kept}
        for entry in self.journal.store.iterdir():
            if (entry / "zarr.json").is_file() and entry.name not in roots:
                discard(self.journal, entry.name)
        for group, table in sorted(self._fixed_tables.items()):
            if group not in kept:
                self._write_group(group, table)

    def _write_group(self, group: str, table: xr.Dataset) -> None:
        discard(self.journal, group)
        _write_table(self.zarr, group, table)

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
            fill_value={"f": np.nan, "i": -1, "b": False}[variable.dtype.kind],
            # Draws hardly compress. It pays only where a chunk is likely to stay mostly empty.
            compressors=ZstdCodec(level=1, checksum=True) if narrow else Crc32cCodec(),
            dimension_names=[str(dim) for dim in variable.dims],
            attributes=_attributes(variable),
        )


def _write_table(store: Any, group: str, table: xr.Dataset) -> None:
    # Fixed-width text has no type in Zarr 3.
    text = {n: each.astype(object) for n, each in table.variables.items() if each.dtype.kind == "U"}
    try:
        table.drop_encoding().assign(text).to_zarr(
            store, group=group, mode="a", consolidated=False, zarr_format=3
        )
    except (TypeError, ValueError, NotImplementedError) as error:
        raise InputError(f"The group {group!r} cannot be stored: {error}") from None


def _chunks(series: Series, name: str) -> tuple[int, ...]:
    """Megabytes each, since cluster file systems limit the number of files."""
    rows = min(MAX_CHUNK_ROWS, CHUNK_BYTES // max(1, series.bytes_per_row(name)))
    chunks = [max(1, length) for length in series.shape(name, rows)]
    for axis in range(len(chunks)):  # leading axes first, since large rows come in such pieces
        excess = math.prod(chunks) * 8 / (2 * CHUNK_BYTES)
        chunks[axis] = max(1, min(chunks[axis], int(chunks[axis] / excess)))
    return tuple(chunks)


def _attributes(variable: xr.DataArray) -> dict[str, Any]:
    """xarray finds a variable's other coordinates by this attribute."""
    labels = [str(name) for name in variable.coords if name not in variable.dims]
    return variable.attrs | ({"coordinates": " ".join(labels)} if labels else {})
