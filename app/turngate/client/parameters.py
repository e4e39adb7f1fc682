"""Sorts a tool function's parameters by who gives their values, and refuses those that are unsafe.

The model chooses every parameter that it is shown. So a parameter is shown only if everything in its
annotation and default is known to describe data, and every constraint there is one that gets checked.
"""

import dataclasses
import functools
import inspect
import types
import typing
from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin, get_type_hints

import msgspec

from turngate.protocol.views import Request

Source = Literal["request", "msgspec", "pydantic"]
"""A parameter is given the `Request`, or the model's argument once that library has validated it."""

_FRAMEWORKS = {"fastapi", "starlette", "turngate", "mcp", "pydantic_ai", "langchain_core", "langgraph"}
"""Objects of these packages stand for something that the framework supplies."""

_UNCHECKED_MARKERS = {"Timezone", "Unit", "SkipValidation", "SkipJsonSchema"}
_DESCRIPTIVE_KEYWORDS = {"title", "description", "examples", "deprecated", "format", "default"}


class Parameter(NamedTuple):
    name: str
    annotation: Any
    default: Any
    """`inspect.Parameter.empty` if there is none."""
    source: Source


def read_parameters(function: Callable[..., Any]) -> list[Parameter]:
    """Raises `TypeError`, naming the parameter, if the function cannot safely be a tool."""
    if isinstance(function, functools.partial):
        raise TypeError("the model could replace a partial's arguments, so wrap the call in a function")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError("a tool returns one result, so it cannot be a generator")
    try:
        hints = get_type_hints(function, include_extras=True)
    except NameError as error:
        raise TypeError(f"a tool's annotations must be importable when it is registered: {error}") from None
    parameters = []
    for name, parameter in inspect.signature(function).parameters.items():
        annotation = hints.get(name, Any)
        try:
            parameters.append(Parameter(name, annotation, parameter.default, _source(parameter, annotation)))
        except (TypeError, NameError) as error:
            raise TypeError(f"a tool cannot take the parameter '{name}': {error}") from None
    return parameters


def _source(parameter: inspect.Parameter, annotation: Any) -> Source:
    if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        raise TypeError("arguments are passed by name")
    if _alternatives(annotation) - {types.NoneType} == {Request}:
        return "request"
    if parameter.name.startswith("_") or parameter.name in ("self", "cls"):
        raise TypeError("its name says that it is private, but the model would choose its value")
    if parameter.name == "request" and annotation is Any:
        raise TypeError("annotate it as turngate.client.Request, or the model would choose its value")
    needed = {*_check_type(annotation, set()), *_check_default(parameter.default)}
    if len(needed) > 1:
        raise TypeError("it mixes msgspec with Pydantic, and neither checks the other's constraints")
    return needed.pop() if needed else "msgspec"


def _alternatives(annotation: Any) -> set[Any]:
    """The members of a union, without `Annotated` and aliases around them."""
    origin = get_origin(annotation)
    if origin in (typing.Union, types.UnionType):
        return set().union(*map(_alternatives, get_args(annotation)))
    inner = get_args(annotation)[0] if origin is Annotated else _alias_target(annotation)
    return {origin or annotation} if inner is None else _alternatives(inner)


def _alias_target(annotation: Any) -> Any:
    """What a `type` statement, a `NewType` or a bound `TypeVar` stands for, or None."""
    names = ("__value__", "__supertype__", "__bound__")
    return next((getattr(annotation, name) for name in names if hasattr(annotation, name)), None)


def _check_type(annotation: Any, seen: set[Any]) -> Iterator[Source]:
    """Like the checks below, it yields each library that is needed, and raises for what is refused."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        yield from _check_type(arguments[0], seen)
        for marker in arguments[1:]:
            yield from _check_marker(marker)
    elif origin is not None and origin is not Literal:
        for part in (origin, *arguments):
            yield from _check_type(part, seen)
    elif id(annotation) not in seen:
        seen.add(id(annotation))
        if isinstance(annotation, type):
            yield from _check_class(annotation, seen)
        elif (target := _alias_target(annotation)) is not None:
            yield from _check_type(target, seen)


def _check_class(cls: Any, seen: set[Any]) -> Iterator[Source]:
    _refuse_framework_class(cls)
    if hasattr(cls, "__get_pydantic_core_schema__") or hasattr(cls, "__pydantic_fields__"):
        yield "pydantic"
        for field in getattr(cls, "__pydantic_fields__", {}).values():
            yield from _check_type(field.annotation, seen)
            yield from _check_marker(field)
        return
    defaults = list(getattr(cls, "_field_defaults", {}).values())
    if issubclass(cls, msgspec.Struct):
        yield "msgspec"
        defaults = list(cls.__struct_defaults__)
    elif dataclasses.is_dataclass(cls):
        defaults = [field.default for field in dataclasses.fields(cls)]
    for annotation in get_type_hints(cls, include_extras=True).values():
        yield from _check_type(annotation, seen)
    for default in defaults:
        _refuse_framework_class(type(default))
        if _package(type(default)) == "pydantic":
            yield from _check_marker(default)


def _check_marker(marker: Any) -> Iterator[Source]:
    """A marker is an item of `Annotated` after the type, or a `Field(...)` given as a default."""
    cls = marker if isinstance(marker, type) else type(marker)
    _refuse_framework_class(cls)
    if marker is None or isinstance(marker, str) or cls.__name__ == "Doc":
        return
    extra = getattr(marker, "extra_json_schema", None) or getattr(marker, "json_schema_extra", None)
    if isinstance(extra, dict) and (unchecked := extra.keys() - _DESCRIPTIVE_KEYWORDS):
        raise TypeError(f"'{min(unchecked)}' would be shown in the schema, but never checked")
    is_pydantic = _package(cls) in ("pydantic", "annotated_types") or hasattr(
        marker, "__get_pydantic_core_schema__"
    )
    if isinstance(marker, msgspec.Meta):
        yield "msgspec"
    elif is_pydantic and cls.__name__ not in _UNCHECKED_MARKERS:
        yield "pydantic"
        _refuse_framework_class(type(getattr(marker, "default", None)))
        for constraint in getattr(marker, "metadata", ()):
            yield from _check_marker(constraint)
    else:
        raise TypeError(f"{cls.__name__} would have no effect, and the model could choose any value")


def _check_default(default: Any) -> Iterator[Source]:
    _refuse_framework_class(type(default))
    if type(default).__name__ == "FieldInfo":
        yield from _check_marker(default)
    elif not (
        default is inspect.Parameter.empty
        or _package(type(default)) in ("msgspec", "pydantic")
        or hasattr(default, "__pydantic_serializer__")
    ):
        try:
            msgspec.to_builtins(default)
        except TypeError:
            kind = type(default).__name__
            raise TypeError(f"its default, a {kind}, is not data, but the model could replace it") from None


def _refuse_framework_class(cls: type) -> None:
    if cls.__name__ == "Request" or any(_package(base) in _FRAMEWORKS for base in cls.__mro__):
        raise TypeError(
            f"{cls.__module__}.{cls.__name__} is not supplied here, so the model would choose the value. "
            "Take the user from a parameter annotated turngate.client.Request"
        )


def _package(cls: type) -> str:
    return cls.__module__.partition(".")[0]
