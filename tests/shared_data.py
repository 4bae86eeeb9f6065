"""Outside data, which is kept beside the repository and not in it."""

import os
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


def shared_file(name):
    """The path of `name` in ../shared. Without it the test is skipped, or fails under CI."""
    path = SHARED / name
    if not path.exists():
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"This test needs the outside data {path}, which is missing.")
    return path
