"""The types of the API's arguments, how they are checked, and how they become the command line's text."""

from __future__ import annotations

import inspect
import json
import os
from collections.abc import Callable, Mapping, Sequence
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
Seconds = Annotated[float, Field(ge=0.001, le=86400)]
Tolerance = Annotated[float, Field(ge=0, le=1e30)]
Jobs = Annotated[int, Field(ge=1, le=1024)]
Count = Annotated[int, Field(ge=1)]
Isolation = Literal["venv", "docker"]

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
    given = first["input"]
    return BadInput(f"{name} can't be {given!r}", f"{first['msg']}.", where)


def as_list(given: StrPath | Sequence[StrPath] | None) -> list[str]:
    """Return one value, several or none as a list of texts."""
    values = [given] if isinstance(given, (str, os.PathLike)) else given or []
    return [os.fspath(each) for each in values]


def as_selectors(only: Pairs | None) -> list[str]:
    """Return `only` as `KEY=VALUE` texts. A key with several values matches any of them."""
    if not isinstance(only, Mapping):
        return as_list(only)
    pairs = [(k, each) for k, v in only.items() for each in (v if isinstance(v, (list, tuple)) else [v])]
    for key, value in pairs:
        if not isinstance(value, str):
            raise BadInput(f"{key} can't be {value!r}", "Write it as a string.", Location("only"))
    return [f"{key}={value}" for key, value in pairs]


def as_config(config: Pairs | None) -> list[str]:
    """Return `config` as `KEY=VALUE` texts. Lists and mappings are written as JSON, which YAML reads."""
    if not isinstance(config, Mapping):
        return as_list(config)
    return [
        f"{key}={json.dumps(value, default=str) if isinstance(value, (dict, list, tuple, bool)) else value}"
        for key, value in config.items()
    ]


def as_shapes(shape: Pairs | None) -> list[str]:
    """Return `shape` as `NAME=1,3,...` texts."""
    if not isinstance(shape, Mapping):
        return as_list(shape)
    return [
        f"{name}={','.join(map(str, value)) if isinstance(value, (list, tuple)) else value}"
        for name, value in shape.items()
    ]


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
