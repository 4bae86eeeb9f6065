"""Loading the Python that a pipeline names, so that it reaches workers by value."""

import hashlib
import sys
import types
from pathlib import Path
from typing import Any

import cloudpickle

from dawf.core.errors import DawfError, InputError, ModelError, unknown_name
from dawf.core.model import Failure


def names_code(value: Any) -> bool:
    return isinstance(value, str) and ".py:" in value


def load(reference: Any, folder: Path) -> Any:
    """The object that "file.py:name" stands for. The file is relative to `folder`."""
    if not names_code(reference):
        raise InputError(f"Name a function as 'file.py:function', not as {reference!r}.")
    file, _, name = reference.rpartition(":")
    path = (folder / file).resolve()
    if not path.is_file():
        raise InputError(f"The pipeline names {reference!r}, but there is no file {path}.")
    own = {key: value for key, value in vars(_module(path)).items() if callable(value)}
    if name not in own:
        raise InputError(unknown_name(f"function in {file}:", name, own))
    return own[name]


def _module(path: Path) -> types.ModuleType:
    source = path.read_bytes()
    name = f"dawf_pipeline_{hashlib.sha256(bytes(path) + source).hexdigest()[:16]}"
    if name in sys.modules:
        return sys.modules[name]
    if str(path.parent) not in sys.path:
        sys.path.insert(0, str(path.parent))  # as for a script, to import its neighbours
    before = set(sys.modules)
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = str(path)
    try:
        exec(compile(source, path, "exec"), vars(module))
    except BaseException as error:
        del sys.modules[name]
        if isinstance(error, DawfError) or not isinstance(error, Exception):
            raise
        raise ModelError(f"{path.name} cannot be loaded:\n\n{Failure('', error).report}") from None
    for new in sys.modules.keys() - before:
        neighbours = (str(path.parent / f"{new}.py"), str(path.parent / new / "__init__.py"))
        if new == name or getattr(sys.modules[new], "__file__", None) in neighbours:
            cloudpickle.register_pickle_by_value(sys.modules[new])
    return module
