"""What a solver is given: its arguments, filled templates, arrays and copies of files."""

import functools
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
import jinja2.meta
import numpy as np

from dawf.core.errors import InputError, unknown_name
from dawf.core.settings import validated
from dawf.models.outside.files import as_text, inside, write_array

MAX_TEMPLATE_BYTES = 2**24
RESERVED = ("t0", "t1", "seed", "rows", "here")

JINJA = jinja2.Environment(
    undefined=jinja2.StrictUndefined,
    keep_trailing_newline=True,
    finalize=lambda value: as_text(value) if hasattr(value, "__array__") else value,
    comment_start_string="{{#",  # the usual {# is code in a shell script
    comment_end_string="#}}",
)


class Inputs:
    def __init__(self, here: Path, command: Any, templates: Any, arrays: Any, files: Any) -> None:
        if isinstance(command, str) or not command:
            raise InputError(
                "`command` must be a list, such as ['./solver', 'input.txt']. No shell splits it."
            )
        program, *arguments = map(str, validated(command, list[Any], "command"))
        self.here, self.program, self.arguments = here, _program(here, program), arguments
        self.files = [_existing(here, each) for each in validated(files, list[Path], "files")]
        self.templates = {
            inside(name): _template(_existing(here, path))
            for name, path in validated(templates, dict[str, Path], "templates").items()
        }
        self.arrays = {inside(n): v for n, v in validated(arrays, dict[str, str], "arrays").items()}
        names = [*(each.name for each in self.files), *self.templates, *self.arrays]
        for name in {each for each in names if names.count(each) > 1}:
            raise InputError(f"Two of the solver's inputs are named {name!r}.")
        texts = {f"the argument {each!r}": each for each in arguments}
        texts |= {f"the template for {name}": text for name, text in self.templates.items()}
        texts |= {
            f"the array for {name}": f"{{{{ {text} }}}}" for name, text in self.arrays.items()
        }
        self.used = {name for what, text in texts.items() for name in _names_in(text, what)}

    def write(self, folder: Path, given: Any, known: dict[str, Any]) -> list[str]:
        """Fill `folder`, and return the command."""
        values = dict(given) if isinstance(given, Mapping) else {"u": given}
        for name in values.keys() & self.used & set(RESERVED):
            raise InputError(f"A template cannot tell the parameter {name!r} from dawf's own.")
        values |= known | {"here": str(self.here)}
        if "rows" in known:
            values["rows"] = {name: np.asarray(each) for name, each in known["rows"].items()}
        for name in sorted(self.used - values.keys()):
            raise InputError(unknown_name("name in a template or an argument:", name, values))
        for source in self.files:
            (shutil.copytree if source.is_dir() else shutil.copy)(source, folder / source.name)
        try:
            for name, text in self.templates.items():
                _room(folder, name).write_bytes(_compiled(text).render(values).encode())
            for name, text in self.arrays.items():
                if isinstance(array := _expression(text)(values), jinja2.Undefined):
                    raise jinja2.UndefinedError(f"there is no {text}")
                write_array(_room(folder, name), text, array)
            return [self.program, *(_compiled(each).render(values) for each in self.arguments)]
        except jinja2.TemplateError as error:
            raise InputError(f"A template cannot be filled: {error}.") from None


_compiled = functools.lru_cache(256)(JINJA.from_string)
_expression = functools.lru_cache(256)(
    functools.partial(JINJA.compile_expression, undefined_to_none=False)
)


def _room(folder: Path, name: str) -> Path:
    if "/" in name:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
    return folder / name


def _program(here: Path, name: str) -> str:
    """A path is relative to `here`. A bare name is sought on each worker's PATH."""
    located = os.path.normpath(here / Path(name).expanduser()) if "/" in name else name
    if not shutil.which(located):
        path = here / Path(name).expanduser()
        if not path.is_file():
            raise InputError(f"There is no program {located}. Has it been built?")
        advice = f"Write ./{name}." if "/" not in name else "Make it executable, with chmod +x."
        raise InputError(f"The program {name} cannot be run. {advice}")
    return located


def _existing(here: Path, name: Path) -> Path:
    if not (path := here / name.expanduser()).exists():
        raise InputError(f"The solver needs {name}, but there is no {path}.")
    return path


def _template(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_TEMPLATE_BYTES:
            raise ValueError("it is past the limit of 16 MiB")
        return path.read_text("utf-8-sig")
    except (ValueError, OSError) as error:
        raise InputError(f"{path} cannot be read as a template in UTF-8: {error}.") from None


def _names_in(text: str, what: str) -> set[str]:
    try:
        return jinja2.meta.find_undeclared_variables(JINJA.parse(text))
    except jinja2.TemplateSyntaxError as error:
        raise InputError(f"Line {error.lineno} of {what} is wrong: {error.message}") from None
