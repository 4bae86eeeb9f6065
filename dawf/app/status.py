"""Moved."""

from dawf.store.status import as_lines, status

__all__ = ["as_lines", "status"]
