"""The keys of a matrix file. Also the source of the JSON Schema for editors."""

from __future__ import annotations

import re
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, BeforeValidator, ByteSize, ConfigDict, Field, WithJsonSchema, model_validator

from harness import versions
from harness.domain.plan import Selector
from harness.domain.status import STATUSES
from harness.errors import BadInput, suggest
from harness.frameworks import FRAMEWORKS


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, (str, dict)) else value


def _as_names(value: Any) -> Any:
    """Also `cpu, gpu` without brackets. The commas of a version range are its own."""
    if isinstance(value, str) and not versions.is_range(value):
        return [part.strip() for part in value.split(",")]
    return _as_list(value)


def _as_shape(value: Any) -> Any:
    if not isinstance(value, str) or value.lstrip("-").isdecimal():
        return value
    return [part for part in re.split(r"[x,]\s*", value.strip("()[]")) if part]


def _in_binary_units(value: Any) -> Any:
    """As Docker reads them: 4g is 4 GiB."""
    return re.sub(r"(?i)(?<=[kmgt])b?$", "ib", value) if isinstance(value, str) else value


def _one_or_many(item: dict[str, Any]) -> WithJsonSchema:
    return WithJsonSchema({"anyOf": [item, {"type": "array", "items": item}]})


# An editor's YAML parser takes 1.20 for a number, though we never do.
SCALAR: dict[str, Any] = {"type": ["string", "number"]}
Text = Annotated[str, WithJsonSchema(SCALAR)]
Texts = Annotated[list[str], BeforeValidator(_as_list), _one_or_many(SCALAR)]
Names = Annotated[list[str], BeforeValidator(_as_names), _one_or_many(SCALAR), Field(min_length=1)]
Statuses = Annotated[list[str], BeforeValidator(_as_names), _one_or_many({"enum": list(STATUSES[1:])})]
Amount = Annotated[
    float, Field(ge=0, allow_inf_nan=False), WithJsonSchema({"type": ["number", "string"], "minimum": 0})
]
Seconds = Annotated[float, Field(gt=0, le=86400, allow_inf_nan=False)]
Isolation = Annotated[Literal["venv", "docker"], BeforeValidator(lambda value: str(value).lower())]
Memory = Annotated[ByteSize, BeforeValidator(_in_binary_units), Field(ge=16 << 20), WithJsonSchema(SCALAR)]
Length = Annotated[int, Field(ge=0)]
Shape = Annotated[Length | list[Length], BeforeValidator(_as_shape)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)
    NEED_VALUES: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any) -> Any:
        """A key with no value counts as left out, and an `x-` key is free to hold anchors."""
        if not isinstance(data, dict):
            return {} if data is None else data
        for key in data:
            if key not in cls.model_fields and not key.startswith("x-"):
                raise BadKey(key, BadInput(f"unknown key '{key}'", suggest(key, cls.model_fields)))
            if data[key] is None and key in cls.NEED_VALUES:
                raise BadKey(key, BadInput(f"`{key}` has no value", "Give it one, or remove the key."))
        return {key: value for key, value in data.items() if value is not None and key in cls.model_fields}


class BadKey(ValueError):
    def __init__(self, key: str, error: BadInput) -> None:
        super().__init__(key)
        self.key = key
        self.error = error


class SelectorSection(Section):
    """A partial match on cells. A list matches any of its values."""

    # Taken as left out, an unfinished `config:` would widen the match without a word.
    NEED_VALUES = Selector.KEYS

    case: Names | None = None
    block: Names | None = Field(None, description="A label under `frameworks`.")
    framework: Names | None = None
    version: Names | None = Field(None, description="1.20 matches every 1.20.x. Or a range, or `latest`.")
    device: Names | None = None
    config: Names | None = None


class KnownSection(SelectorSection):
    """Expected failures: shown as such, and the run stays green."""

    status: Statuses = Field([], description="Cover only this kind of failure.")
    reason: Text = ""


class ToleranceSection(Section):
    """An element passes when |actual - expected| <= atol + rtol * |expected|."""

    rtol: Amount | None = None
    atol: Amount | None = None


class CaseSection(Section):
    model: str = Field(description="A path relative to this file, or hf://OWNER/REPOSITORY/PATH.")
    inputs: str | dict[str, str] | None = Field(None, description="A .npz or .npy, or a .npy for each name.")
    expected: str | dict[str, str] | None = Field(
        None, description="As `inputs`. Omitted: the voted reference."
    )
    reference: SelectorSection | None = Field(
        None, description="One cell to take as right, in place of a vote."
    )
    tolerance: ToleranceSection | None = Field(
        None, description="Omitted: chosen from the precision that ran."
    )
    seed: int = Field(0, ge=0, lt=2**32, description="For generated inputs.")
    shapes: dict[str, Shape] = Field(
        {}, description="For generated inputs: an input's shape, or an axis's length."
    )
    requirements: Texts = Field([], description="More packages for this case's environments.")
    files: Texts = Field([], description="Other files that the model reads.")
    network: bool = Field(False, description="Whether a container may reach the network.")
    timeout: Seconds | None = Field(None, description="Seconds for each cell of this case.")


class IndexSection(Section):
    index_url: str | None = Field(None, description="The index to use, in place of pip's and uv's.")
    extra_index_url: Texts = Field([], description="More indexes.")
    find_links: Texts = Field([], description="Folders or pages of wheels.")
    no_index: bool = Field(False, description="Use only `find_links`.")
    pre: bool = Field(False, description="Let `latest` and ranges take pre-releases.")


class BlockSection(IndexSection):
    framework: Annotated[str, WithJsonSchema({"enum": list(FRAMEWORKS)})] | None = Field(
        None, description="Omitted: the block's label."
    )
    versions: Names | None = Field(None, description="Releases, ranges, `latest` or `all`. Omitted: latest.")
    devices: Names = ["cpu"]
    configs: dict[str, dict[str, Any] | None] = Field({}, description="Named sets of flags.")
    cases: Names | None = Field(None, description="The cases that this block runs. Omitted: all.")
    package: str | None = Field(None, description="The distribution. Omitted: it follows the device.")
    python: Text | None = Field(
        None, description="Omitted: the nearest to ours that the release has a wheel for."
    )
    requirements: Texts = Field([], description="More packages for this block's environments.")
    interpreter: str | None = Field(None, description="A Python that already holds the framework.")
    isolation: Isolation | None = Field(None, description="Omitted: as at the top level.")
    image: str | None = Field(
        None, description="An image that already holds the framework. May hold {version}."
    )
    dockerfile: str | None = Field(None, description="Built with the argument VERSION.")
    build_args: dict[str, Text] = Field({}, description="More arguments for `dockerfile`.")
    base_image: str | None = Field(None, description="What a built image starts from. May hold {python}.")
    memory: Memory | None = Field(None, description="A container's limit, such as 4g.")


def _model_shorthand(value: Any) -> Any:
    return {"model": value} if isinstance(value, str) else value


class MatrixFile(IndexSection):
    """An infermatrix matrix: cases x frameworks x versions x devices x configs."""

    cases: dict[
        str,
        Annotated[CaseSection, BeforeValidator(_model_shorthand, json_schema_input_type=CaseSection | str)],
    ] = Field(min_length=1)
    frameworks: dict[str, BlockSection | None] = Field(min_length=1)
    exclude: Annotated[list[SelectorSection], BeforeValidator(_as_list)] = []
    include: Annotated[list[SelectorSection], BeforeValidator(_as_list)] = []
    known: Annotated[list[KnownSection], BeforeValidator(_as_list)] = []
    reference: SelectorSection | None = Field(None, description="The default for every case.")
    timeout: Seconds | None = Field(None, description="Seconds for each cell.")
    isolation: Isolation = Field("venv", description="docker: a container is built for each release.")
    base_image: str | None = Field(None, description="The default for every block that is built from wheels.")
    memory: Memory | None = Field(None, description="The default for every container.")


def json_schema() -> dict[str, Any]:
    schema = MatrixFile.model_json_schema()
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **schema,
        "title": "infermatrix matrix",
        "patternProperties": {"^x-": {}},
    }
