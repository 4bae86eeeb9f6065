"""A pipeline's own figures. The store keeps their images, so a report needs no user's code."""

import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import xarray as xr

from dawf.app import shipped, user_code
from dawf.app.tables import read_tables
from dawf.store import reader
from dawf.store.journal import Journal
from dawf.store.location import beside

PNG = b"\x89PNG"


def write(draw: Callable[..., Any], result: xr.DataTree, store: Path) -> None:
    folder, copies = beside(store, "figures"), _kept_folder(store)
    if not (figures := draw(result)):
        return
    shutil.rmtree(copies.parent, ignore_errors=True)
    for each in (folder, copies):
        each.mkdir(parents=True, exist_ok=True)
    for name, figure in figures.items():
        figure.savefig(folder / f"{name}.png", dpi=130, bbox_inches="tight")
        shutil.copyfile(folder / f"{name}.png", copies / f"{name}.png")
    print(f"Figures: {os.path.relpath(folder)}", file=sys.stderr)


def kept(store: Path) -> dict[str, bytes]:
    """Only images that lie in the store, since a link could put any file into a page."""
    folder = _kept_folder(store.resolve())
    files = [each for each in sorted(folder.glob("*.png")) if each.resolve() == each]
    return {each.stem: image for each in files if (image := each.read_bytes()).startswith(PNG)}


def drawn(store: Path, pipeline: str | None) -> dict[str, Any]:
    """By the named pipeline, or else by the shipped one that made a finished run."""
    commit = Journal(store).read()
    own = commit.attrs.get("pipeline", {}).get("shipped") if commit.finished else None
    path = shipped.find(pipeline) if pipeline else shipped.named(own) if own else None
    if path is None or not (function := read_tables(path)["figures"].get("function")):
        return {}
    return dict(user_code.load(function, path.parent)(reader.open(store)))


def _kept_folder(store: Path) -> Path:
    """Named by the commit, so that an extended run never shows the figures of a shorter one."""
    journal = Journal(store)
    return journal.folder / "figures" / journal.mark()
