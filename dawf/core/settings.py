"""Keyword arguments, checked so that a mistake gets one clear sentence."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Annotated, Any, ParamSpec, TypeVar, dataclass_transform

import pydantic

from dawf.core.errors import InputError, unknown_name

P = ParamSpec("P")
T = TypeVar("T")


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("it should be a number")
    return value


Natural = Annotated[int, pydantic.Field(ge=0), pydantic.BeforeValidator(_not_a_flag)]
Count = Annotated[int, pydantic.Field(ge=1), pydantic.BeforeValidator(_not_a_flag)]
Positive = Annotated[float, pydantic.Field(gt=0, allow_inf_nan=False)]
Fraction = Annotated[float, pydantic.Field(gt=0, lt=1)]

CONFIG = pydantic.ConfigDict(arbitrary_types_allowed=True)


def check_keywords(function: Callable[..., Any], given: Collection[str], owner: str) -> None:
    """Refuse a keyword that `function` does not take, and name one that it lacks."""
    parameters = _signature(function).parameters.values()
    named = {
        each.name: each.default is each.empty
        for each in parameters
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY) and each.name != "self"
    }
    if not any(each.kind is each.VAR_KEYWORD for each in parameters):
        for name in given:
            if name not in named:
                raise InputError(unknown_name(f"{owner} setting", name, named))
    if missing := [name for name, needed in named.items() if needed and name not in given]:
        raise InputError(f"{owner} needs {' and '.join(f'`{name}`' for name in missing)}.")


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    """That of dawf's own constructors is kept, since a model may call one in every solve."""
    own = inspect.isfunction(function) and str(function.__module__).startswith("dawf.")
    return (_kept_signature if own else inspect.signature)(function)


_kept_signature = functools.lru_cache(128)(inspect.signature)


def keywords(init: Callable[P, None]) -> Callable[P, None]:
    """Decorates a keyword-only `__init__`, so that a misspelt keyword gets a suggestion."""

    @functools.wraps(init)
    def checked(*args: P.args, **kwargs: P.kwargs) -> None:
        if len(args) == 1:
            check_keywords(init, kwargs, type(args[0]).__name__)
        init(*args, **kwargs)

    return checked


@contextmanager
def plain_errors(owner: str) -> Iterator[None]:
    """Turn pydantic's report into a sentence about the first bad value."""
    try:
        yield
    except pydantic.ValidationError as report:
        error = report.errors()[0]
        if isinstance(cause := error.get("ctx", {}).get("error"), InputError):
            raise cause from None
        reason = error["msg"].removeprefix("Value error, ").replace("Input", "it", 1)
        name = f"{owner}: `{error['loc'][0]}`" if error["loc"] else f"`{owner}`"
        raise InputError(f"{name} cannot be {error['input']!r}: {reason}.") from None


def validated(value: Any, kind: Any, name: str) -> Any:
    with plain_errors(name):
        return _adapter(kind).validate_python(value)


@functools.cache
def _adapter(kind: Any) -> pydantic.TypeAdapter[Any]:
    return pydantic.TypeAdapter(kind, config=CONFIG)


@dataclass_transform(kw_only_default=True, frozen_default=True)
def settings(cls: type[T]) -> type[T]:
    """Make `cls` a frozen, keyword-only dataclass that checks its fields against their types."""
    schema: Any = pydantic.dataclasses.dataclass(cls, frozen=True, kw_only=True, config=CONFIG)
    validate = schema.__init__

    def checked(self: T, **fields: Any) -> None:
        check_keywords(schema, fields, cls.__name__)
        with plain_errors(cls.__name__):
            validate(self, **fields)

    schema.__init__ = checked
    return schema


def describe(method: Any) -> dict[str, Any]:
    """A method's name and fields as plain data. A function is described by its name alone."""
    fields = {field.name: getattr(method, field.name) for field in dataclasses.fields(method)}
    for name, value in fields.items():
        if callable(value):
            fields[name] = getattr(value, "__name__", type(value).__name__)
        elif dataclasses.is_dataclass(value):
            fields[name] = describe(value)
    return {"name": type(method).__name__} | fields
