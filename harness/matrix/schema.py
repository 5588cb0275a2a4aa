"""The pydantic models for the keys of a matrix file. The JSON Schema for editors is generated from them."""

from __future__ import annotations

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from harness.frameworks import FRAMEWORKS
from harness.matrix.case_schema import CaseSection
from harness.matrix.sections import (
    HardwareChoice,
    Isolation,
    Memory,
    Names,
    Seconds,
    Section,
    SelectorSection,
    Statuses,
    Text,
    Texts,
    as_list,
)


class KnownSection(SelectorSection):
    """Cells that are expected to fail. They are shown as known failures, and do not fail the run."""

    status: Statuses = Field([], description="Cover only this kind of failure.")
    reason: Text = ""


class IndexSection(Section):
    """The keys that say where packages come from, at the top level or in a block."""

    index_url: str | None = Field(None, description="The index to use, in place of pip's and uv's.")
    extra_index_url: Texts = Field([], description="More package indexes to search.")
    find_links: Texts = Field([], description="Folders or pages of wheels.")
    no_index: bool = Field(False, description="Use only `find_links`.")
    pre: bool = Field(False, description="Let `latest` and ranges take pre-releases.")


class BlockSection(IndexSection):
    """A block gives the releases, devices and configs of one framework, and says where they run."""

    framework: str | None = Field(
        None, description="A built-in framework or a plugin's. It defaults to the block's label."
    )
    versions: Names | None = Field(
        None, description="Give releases, ranges, `latest` or `all`. The default is `latest`."
    )
    devices: Names = ["cpu"]
    configs: dict[str, dict[str, Any] | None] = Field({}, description="Named sets of flags.")
    cases: Names | None = Field(
        None, description="The cases that this block runs. By default, it runs all of them."
    )
    package: str | None = Field(
        None, description="The distribution to install. By default, the device decides."
    )
    python: Text | None = Field(
        None,
        description="The Python version. It defaults to the one nearest to infermatrix's that has a wheel.",
    )
    requirements: Texts = Field([], description="More packages for this block's environments.")
    interpreter: str | None = Field(None, description="A Python that already holds the framework.")
    isolation: Isolation | None = Field(None, description="It defaults to the value at the top level.")
    image: str | None = Field(
        None, description="An image that already holds the framework. Its name may contain {version}."
    )
    dockerfile: str | None = Field(
        None, description="A Dockerfile, which is built with the argument VERSION."
    )
    build_args: dict[str, Text] = Field({}, description="More arguments for `dockerfile`.")
    base_image: str | None = Field(
        None, description="The base of a built image. Its name may contain {python}."
    )
    memory: Memory | None = Field(None, description="The memory limit of a container, such as 4g.")
    hardware: HardwareChoice | None = Field(None, description="It defaults to the value at the top level.")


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
    reference: SelectorSection | None = Field(None, description="The default `reference` of every case.")
    timeout: Seconds | None = Field(None, description="The seconds allowed for each step of a cell.")
    isolation: Isolation = Field("venv", description="With `docker`, an image is built for each release.")
    base_image: str | None = Field(None, description="The default base of images that are built from wheels.")
    memory: Memory | None = Field(None, description="The default memory limit of every container.")
    hardware: HardwareChoice = Field(
        "any", description="With `each`, a cell runs on every kind of machine in a fleet."
    )


def json_schema() -> dict[str, Any]:
    """Return the JSON Schema of a matrix file. It suggests the installed frameworks, and allows any other."""
    schema = MatrixFile.model_json_schema()
    schema["$defs"]["BlockSection"]["properties"]["framework"]["anyOf"].insert(0, {"enum": list(FRAMEWORKS)})
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **schema,
        "title": "infermatrix matrix",
        "patternProperties": {"^x-": {}},
    }
