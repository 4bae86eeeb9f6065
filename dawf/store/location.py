"""The output path: is it ours to write, and is there room?"""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from rich.filesize import decimal

from dawf.core.errors import InputError
from dawf.store.claim import Claim
from dawf.store.journal import FOLDER, Journal


def check_location(store: str | os.PathLike[str]) -> Journal:
    """Refuse a path that holds something else, or that cannot be written."""
    if "://" in str(store) or not str(store):
        raise InputError(f"The store must be a path on a file system, not {store!r}.")
    journal = Journal(Path(store).expanduser().absolute())
    path = journal.store
    with _writing(path):
        nearest = _nearest_existing(path)
        if not nearest.is_dir():
            raise InputError(f"Cannot write the store {path}: {nearest} is a file.")
        ours = journal.record.is_file() or journal.blank.is_file()
        if nearest == path and not ours and any(each.name != FOLDER for each in path.iterdir()):
            raise InputError(
                f"{path} exists and is not a dawf store, so it is left alone. Choose another path."
            )
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise InputError(f"Cannot write the store {path}: {nearest} is not writable.")
    return journal


def beside(store: Path, kind: str) -> Path:
    """The folder for a store's figures or logs."""
    return store.with_name(f"{store.name.removesuffix('.zarr')}-{kind}")


def require_disk(journal: Journal, size: int) -> None:
    free = shutil.disk_usage(_nearest_existing(journal.store)).free
    if size > free:
        raise InputError(
            f"This run needs {decimal(size)} of disk at {journal.store}, and {decimal(free)} is "
            "free. Store less (fewer `draws`, with a larger `thin`), or choose another disk."
        )


@contextmanager
def claimed(journal: Journal) -> Iterator[Claim]:
    with ExitStack() as stack:
        with _writing(journal.store):
            journal.folder.mkdir(parents=True, exist_ok=True)
            claim = stack.enter_context(Claim(journal.folder))
            shutil.rmtree(journal.scratch, ignore_errors=True)
            journal.scratch.mkdir(exist_ok=True)
        yield claim


def clear(journal: Journal) -> None:
    """Empty a store. Whenever this is interrupted, what is left is known to be blank."""
    journal.blank.touch()
    journal.record.unlink(missing_ok=True)
    (journal.store / "zarr.json").unlink(missing_ok=True)
    for entry in journal.store.iterdir():
        if (entry / "zarr.json").is_file():  # a user's own files stay
            discard(journal, entry.name)


def discard(journal: Journal, group: str) -> None:
    """Remove a group at one stroke, so that no part of it can be left behind."""
    if (journal.store / group).exists():
        shutil.rmtree((journal.store / group).rename(journal.scratch / "discarded"))


def _nearest_existing(path: Path) -> Path:
    return next(each for each in (path, *path.parents) if each.exists())


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write the store {path}: {error.strerror}.") from None
