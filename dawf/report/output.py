"""Files that appear whole or not at all, and replace nothing unasked."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dawf.core.errors import InputError


@contextmanager
def new_file(path: Path, overwrite: bool) -> Iterator[Path]:
    """Yields a scratch file, which then becomes `path`."""
    if path.is_dir() or (path.exists() and not overwrite):
        raise InputError(
            f"{path} exists. Choose another name, or replace it with overwrite=True or --overwrite."
        )
    scratch = path.with_name(f".dawf-{uuid.uuid4().hex}")
    try:
        scratch.touch()
        yield scratch
        scratch.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        scratch.unlink(missing_ok=True)
