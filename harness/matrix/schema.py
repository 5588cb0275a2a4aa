"""The keys of a matrix file. Also the source of the JSON Schema for editors."""

from __future__ import annotations

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, WithJsonSchema

from harness.frameworks import FRAMEWORKS
from harness.matrix.case_schema import CaseSection
from harness.matrix.sections import (
    Isolation,
    Memory,
    Names,
    Seconds,
    Section,
    SelectorSection,
    Spread,
    Statuses,
    Text,
    Texts,
    as_list,
)


class KnownSection(SelectorSection):
    """Expected failures: shown as such, and the run stays green."""

    status: Statuses = Field([], description="Cover only this kind of failure.")
    reason: Text = ""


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
    hardware: Spread | None = Field(None, description="Omitted: as at the top level.")


def _model_shorthand(value: Any) -> Any:
    return {"model": value} if isinstance(value, str) else value


class MatrixFile(IndexSection):
    """An infermatrix matrix: cases x frameworks x versions x devices x configs."""

    cases: dict[
        str,
        Annotated[CaseSection, BeforeValidator(_model_shorthand, json_schema_input_type=CaseSection | str)],
    ] = Field(min_length=1)
    frameworks: dict[str, BlockSection | None] = Field(min_length=1)
    exclude: Annotated[list[SelectorSection], BeforeValidator(as_list)] = []
    include: Annotated[list[SelectorSection], BeforeValidator(as_list)] = []
    known: Annotated[list[KnownSection], BeforeValidator(as_list)] = []
    reference: SelectorSection | None = Field(None, description="The default for every case.")
    timeout: Seconds | None = Field(None, description="Seconds for each cell.")
    isolation: Isolation = Field("venv", description="docker: a container is built for each release.")
    base_image: str | None = Field(None, description="The default for every block that is built from wheels.")
    memory: Memory | None = Field(None, description="The default for every container.")
    hardware: Spread = Field("any", description="each: in a fleet, a cell runs on every kind of machine.")


def json_schema() -> dict[str, Any]:
    schema = MatrixFile.model_json_schema()
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **schema,
        "title": "infermatrix matrix",
        "patternProperties": {"^x-": {}},
    }
