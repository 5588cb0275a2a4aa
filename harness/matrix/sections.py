"""The base class of a matrix's sections, and the pydantic types of their values."""

from __future__ import annotations

import re
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, BeforeValidator, ByteSize, ConfigDict, Field, WithJsonSchema, model_validator

from harness import versions
from harness.domain.plan import Selector
from harness.domain.status import STATUSES
from harness.errors import BadInput, suggest


def as_list(value: Any) -> Any:
    """Wrap a single value in a list."""
    return [value] if isinstance(value, (str, dict)) else value


def _as_names(value: Any) -> Any:
    """Accept `cpu, gpu` as a list, but do not split a version range at its commas."""
    if isinstance(value, str) and not versions.is_range(value):
        return [part.strip() for part in value.split(",")]
    return as_list(value)


def _as_shape(value: Any) -> Any:
    """Accept `1x3x8x8` or `1,3,8,8` as a list of lengths."""
    if not isinstance(value, str) or value.lstrip("-").isdecimal():
        return value
    return [part for part in re.split(r"[x,]\s*", value.strip("()[]")) if part]


def _in_binary_units(value: Any) -> Any:
    """Respell a size so that ByteSize reads it as Docker does, where 4g is 4 GiB."""
    return re.sub(r"(?i)(?<=[kmgt])b?$", "ib", value) if isinstance(value, str) else value


def _one_or_many(item: dict[str, Any]) -> WithJsonSchema:
    return WithJsonSchema({"anyOf": [item, {"type": "array", "items": item}]})


# An editor's YAML parser reads 1.20 as a number, so the JSON Schema must allow numbers for text.
SCALAR: dict[str, Any] = {"type": ["string", "number"]}
Text = Annotated[str, WithJsonSchema(SCALAR)]
Texts = Annotated[list[str], BeforeValidator(as_list), _one_or_many(SCALAR)]
Names = Annotated[list[str], BeforeValidator(_as_names), _one_or_many(SCALAR), Field(min_length=1)]
Statuses = Annotated[list[str], BeforeValidator(_as_names), _one_or_many({"enum": list(STATUSES[1:])})]
Amount = Annotated[
    float, Field(ge=0, allow_inf_nan=False), WithJsonSchema({"type": ["number", "string"], "minimum": 0})
]
Seconds = Annotated[float, Field(gt=0, le=86400, allow_inf_nan=False)]
Isolation = Annotated[Literal["venv", "docker"], BeforeValidator(lambda value: str(value).lower())]
HardwareChoice = Annotated[Literal["any", "each"], BeforeValidator(lambda value: str(value).lower())]
Memory = Annotated[ByteSize, BeforeValidator(_in_binary_units), Field(ge=16 << 20), WithJsonSchema(SCALAR)]
Length = Annotated[int, Field(ge=0)]
Shape = Annotated[Length | list[Length], BeforeValidator(_as_shape)]


class Section(BaseModel):
    """A mapping in a matrix. An unknown key is refused, with a suggestion."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)
    NEED_VALUES: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any) -> Any:
        """Refuse unknown keys. Drop keys that have no value, and `x-` keys, which may hold anchors."""
        if not isinstance(data, dict):
            return {} if data is None else data
        for key in data:
            if key not in cls.model_fields and not key.startswith("x-"):
                raise BadKey(key, BadInput(f"unknown key '{key}'", suggest(key, cls.model_fields)))
            if data[key] is None and key in cls.NEED_VALUES:
                raise BadKey(key, BadInput(f"`{key}` has no value", "Give it one, or remove the key."))
        return {key: value for key, value in data.items() if value is not None and key in cls.model_fields}


class BadKey(ValueError):
    """Carries a BadInput through pydantic, together with the key that it is about."""

    def __init__(self, key: str, error: BadInput) -> None:
        super().__init__(key)
        self.key = key
        self.error = error


class SelectorSection(Section):
    """A selector matches the cells that have all the given values. A list matches any of its values."""

    # If an empty `config:` were dropped, the selector would silently match more cells.
    NEED_VALUES = Selector.KEYS

    case: Names | None = None
    block: Names | None = Field(None, description="A label under `frameworks`.")
    framework: Names | None = None
    version: Names | None = Field(
        None, description="A release, a range or `latest`. 1.20 matches every 1.20.x."
    )
    device: Names | None = None
    config: Names | None = None
