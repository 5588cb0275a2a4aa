"""The types of the API's arguments, how they are checked, and how they become the command line's text."""

from __future__ import annotations

import inspect
import json
import os
import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, wraps
from typing import Annotated, Any, Literal, ParamSpec, TypeVar

from pydantic import Field, ValidationError, validate_call

from harness.domain.status import INCONCLUSIVE, STATUSES, Status
from harness.errors import BadInput, Location, suggest

StrPath = str | os.PathLike[str]
Names = str | Sequence[str]
"""One name or several. A version is text too, because the number 1.20 would be read as 1.2."""
Pairs = Mapping[str, Any] | Names
"""A mapping, or `KEY=VALUE` texts as on the command line."""
Seconds = Annotated[float, Field(ge=0.001, le=86400, allow_inf_nan=False)]
Tolerance = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Jobs = Annotated[int, Field(ge=1, le=1024)]
Count = Annotated[int, Field(ge=1)]
Isolation = Literal["venv", "docker"]

HINTS = {
    ("framework", "version", "device", "within", "fail_on", "good", "bad", "reference"): (
        'Write it as a string, such as "1.20", or as a list of strings where several are allowed.'
    ),
    ("inputs", "expected"): 'Give the path of a file. Save arrays with numpy.savez("x.npz", NAME=array).',
    ("config", "only", "shape"): 'Give a mapping, or strings of the form "KEY=VALUE".',
    ("source", "folder", "results", "out", "old", "new"): "Give a path, as a string or a Path.",
}
"""What to say about the keywords that take several types, where pydantic would name only the first."""

SELECTING = ("framework", "version", "device", "within")
"""With none of these given, a default set of cells runs."""

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def checks_arguments(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Make a function raise BadInput for an argument that does not fit its annotation."""

    @cache
    def validator() -> Callable[..., tuple[tuple[Any, ...], dict[str, Any]]]:
        # Only the arguments are validated here, so that the function's own errors are not taken for theirs.
        @wraps(function)
        def echo(*arguments: Any, **keywords: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
            return arguments, keywords

        return validate_call(config={"arbitrary_types_allowed": True})(echo)

    @wraps(function)
    def checked(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        try:
            valid_arguments, valid_keywords = validator()(*arguments, **keywords)
        except ValidationError as error:
            raise _as_bad_input(error, function) from None
        # The command line passes an empty tuple for an option that is not given. An empty list is a slip.
        if empty := [name for name in SELECTING if valid_keywords.get(name) == []]:
            raise BadInput(f"{empty[0]} is an empty list", "Give it a value, or leave it out.")
        return function(*valid_arguments, **valid_keywords)

    return checked


def _as_bad_input(error: ValidationError, function: Callable[..., Any]) -> BadInput:
    first, names = error.errors()[0], list(inspect.signature(function).parameters)
    name, where = first["loc"][0], Location(f"infermatrix.{function.__name__}")
    if first["type"] == "unexpected_keyword_argument":
        return BadInput(f"there is no keyword '{name}'", suggest(str(name), names), where)
    if first["type"] == "unexpected_positional_argument":
        return BadInput("there are too many positional arguments", "Give the options as keywords.", where)
    name = names[name] if isinstance(name, int) else name
    hint = next((text for keywords, text in HINTS.items() if name in keywords), f"{first['msg']}.")
    # The command line comes through here too, so the message names no function.
    return BadInput(f"{name} can't be {reprlib.repr(first['input'])}", hint)


def as_list(given: StrPath | Sequence[StrPath] | None) -> list[str]:
    """Return one value, several or none as a list of texts."""
    values = [given] if isinstance(given, (str, os.PathLike)) else given or []
    return [os.fspath(each) for each in values]


def as_selectors(only: Pairs | None) -> list[str]:
    """Return `only` as `KEY=VALUE` texts. A key with several values matches any of them."""
    if not isinstance(only, Mapping):
        return as_list(only)
    if empty := [key for key, value in only.items() if not _items(value)]:
        raise BadInput(
            f"the list for {empty[0]} is empty", "Give it a value, or leave it out.", Location("only")
        )
    pairs = [(key, each) for key, value in only.items() for each in _items(value)]
    for key, value in pairs:
        if not isinstance(value, str):
            raise BadInput(f"{key} can't be {value!r}", "Write it as a string.", Location("only"))
    return [f"{key}={value}" for key, value in pairs]


def as_config(config: Pairs | None) -> list[str]:
    """Return `config` as `KEY=VALUE` texts. Lists and mappings are written as JSON, which YAML reads."""
    if not isinstance(config, Mapping):
        return as_list(config)
    return [f"{key}={_as_text(value)}" for key, value in config.items()]


def as_shapes(shape: Pairs | None) -> list[str]:
    """Return `shape` as `NAME=1,3,...` texts."""
    if not isinstance(shape, Mapping):
        return as_list(shape)
    return [f"{name}={','.join(map(str, _items(value)))}" for name, value in shape.items()]


def _items(value: Any) -> list[Any]:
    """Return the items of a list, a set or an array, or else a list that holds the one value."""
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _as_text(value: Any) -> str:
    if isinstance(value, (Mapping, bool)):
        return json.dumps(value, default=str)
    return json.dumps(list(value), default=str) if isinstance(value, (list, tuple, set)) else str(value)


def as_statuses(fail_on: Names | None) -> list[Status]:
    """Return the statuses that `fail_on` names, in a list or separated by commas."""
    typed = {name.strip().lower() for each in as_list(fail_on) for name in each.split(",")} - {""}
    if unknown := sorted(typed.difference(STATUSES)):
        raise BadInput(
            f"'{unknown[0]}' is not a status",
            suggest(unknown[0], sorted(INCONCLUSIVE)),
            Location("--fail-on"),
        )
    if "pass" in typed:
        raise BadInput("a run can't fail on `pass`", suggest("", sorted(INCONCLUSIVE)), Location("--fail-on"))
    return [status for status in STATUSES if status in typed & INCONCLUSIVE]
