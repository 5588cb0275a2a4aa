"""The pydantic models for the keys of a case. Their descriptions appear in the JSON Schema."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Discriminator, Field, Tag, WithJsonSchema

from harness.domain.sources import Method
from harness.errors import closest
from harness.matrix.sections import SCALAR, Amount, Seconds, Section, SelectorSection, Shape, Texts, as_list


def _in_lower_case(value: Any) -> Any:
    spellings = {
        "gray": "grey",
        "topk": "top-k",
        "top_k": "top-k",
        "detection": "detections",
        "mask": "masks",
    }
    return spellings.get(value.lower(), value.lower()) if isinstance(value, str) else value


def _as_fraction(value: Any) -> Any:
    top, slash, bottom = value.partition("/") if isinstance(value, str) else ("", "", "")
    try:
        return float(top) / float(bottom) if slash else value
    except (ValueError, ZeroDivisionError):
        return value


def _as_pair(value: Any) -> Any:
    return [value, value] if isinstance(value, str) and value.isdecimal() else value


def _form_of(value: Any) -> str:
    return "mapping" if isinstance(value, dict) else "list" if isinstance(value, list) else "text"


Keyword = BeforeValidator(_in_lower_case)
Number = Annotated[float, BeforeValidator(_as_fraction), Field(allow_inf_nan=False), WithJsonSchema(SCALAR)]
Positive = Annotated[Number, Field(gt=0)]
Share = Annotated[Amount, Field(le=1)]
Size = Annotated[tuple[int, int], BeforeValidator(_as_pair, json_schema_input_type=tuple[int, int] | int)]
Numbers = Annotated[list[Number], BeforeValidator(as_list, json_schema_input_type=list[Number] | Number)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


class ToleranceSection(Section):
    """An element passes when |actual - expected| <= atol + rtol * |expected|."""

    rtol: Amount | None = None
    atol: Amount | None = None


class ImageSection(Section):
    """An image that is used as an input. Each value is (pixel * scale - mean) / std."""

    image: str
    size: Size | None = Field(
        None, description="The [height, width]. It defaults to the model's, or else the image's."
    )
    layout: Annotated[
        Literal["NCHW", "NHWC", "CHW", "HWC", "NHW", "HW"] | None,
        BeforeValidator(lambda value: str(value).upper()),
    ] = None
    channels: Annotated[
        Literal["rgb", "bgr", "grey", "rgba", "bgra"] | None, Keyword, WithJsonSchema({"type": "string"})
    ] = None
    resize: Annotated[Literal["stretch", "letterbox", "crop"], Keyword] = "stretch"
    background: int | None = Field(
        None, ge=0, le=255, description="The grey level of transparent pixels and of letterbox bars."
    )
    scale: Positive | None = None
    mean: Numbers | None = None
    std: (
        Annotated[list[Positive], BeforeValidator(as_list, json_schema_input_type=list[Number] | Number)]
        | None
    ) = None


class DistributionSection(Section):
    """The distribution from which the values of a generated input are drawn."""

    distribution: Annotated[Literal["uniform", "normal"] | None, Keyword] = Field(
        None, description="The default is uniform if only `range` is given, and otherwise normal."
    )
    range: tuple[Number, Number] | None = Field(None, description="Both ends are included.")
    mean: Number | None = None
    std: Amount | None = None
    dtype: str | None = Field(
        None, description="The dtype of an input of a module or script. It defaults to float32."
    )


class ComparisonSection(ToleranceSection):
    """The method by which an output is compared with its reference, and the method's settings."""

    method: Annotated[Method, Keyword] = "elementwise"
    min: Share | None = Field(
        None, description="The lowest cosine similarity, or overlap of masks, that passes."
    )
    axis: int | None = None
    k: int | None = Field(None, ge=1)
    scores: str | None = None
    labels: str | None = None
    y: str | None = Field(None, description="The output with each keypoint's SimCC vector for y.")
    columns: (
        Annotated[
            list[str],
            BeforeValidator(
                lambda value: value.replace(",", " ").split() if isinstance(value, str) else value,
                json_schema_input_type=list[str] | str,
            ),
        ]
        | None
    ) = None
    format: Annotated[Literal["xyxy", "xywh", "cxcywh"] | None, Keyword] = None
    activation: Annotated[Literal["softmax", "sigmoid"] | None, Keyword] = None
    background: int | None = None
    threshold: Number | None = None
    iou: Share | None = None
    score_tolerance: Amount | None = None
    distance: Amount | None = None
    heatmaps: bool | None = None
    frame: Size | None = Field(
        None, description="The [height, width] that coordinates refer to when they are drawn."
    )
    max_error_rate: Amount | None = None


def _as_comparison(value: Any) -> Any:
    return {"method": value} if isinstance(value, str) else value


def _as_comparisons(value: Any) -> Any:
    """Expand a single comparison, which names no output, into one for every output."""
    is_one = isinstance(value, dict) and any(closest(key, ["method"], 0.8) for key in value)
    return {"*": value} if isinstance(value, str) or is_one else value


Compared = Annotated[
    ComparisonSection, BeforeValidator(_as_comparison, json_schema_input_type=ComparisonSection | Method)
]
Entry = Annotated[
    Annotated[str, Tag("text"), WithJsonSchema({"type": ["string", "number", "boolean"]})]
    | Annotated[ImageSection, Tag("mapping")]
    | Annotated[list[Any], Tag("list")],
    Discriminator(_form_of),
]
OneSet = Annotated[
    Annotated[str, Tag("text")] | Annotated[dict[str, Entry], Tag("mapping")],
    Discriminator(lambda value: "mapping" if isinstance(value, dict) else "text"),
]
Sets = Annotated[
    Annotated[str, Tag("text")]
    | Annotated[dict[str, Entry], Tag("mapping")]
    | Annotated[list[OneSet], Field(min_length=1), Tag("list")],
    Discriminator(_form_of),
]


class CaseSection(Section):
    """A case is a model, its inputs, and the rule for what counts as a right output."""

    model: Texts = Field(
        [],
        description="A path, a URL or hf://OWNER/REPOSITORY/PATH. A list gives several formats.",
    )
    sha256: str | None = Field(None, description="The checksum of a model at a URL.")
    module: str | None = Field(None, description="FILE.py:FUNCTION, which returns a PyTorch module.")
    script: str | None = Field(None, description="FILE.py:FUNCTION, which takes the device and the config.")
    outputs: Texts = Field([], description="Names for the outputs that a module or script returns in order.")
    inputs: Sets | None = Field(
        None,
        description="One file, or a file, image or values for each name. A list gives several sets.",
    )
    expected: Sets | None = Field(
        None, description="The right outputs, written like `inputs`. By default, a vote finds them."
    )
    reference: SelectorSection | None = Field(
        None, description="Selects the one cell whose outputs are taken as right, in place of a vote."
    )
    tolerance: ToleranceSection | None = Field(
        None, description="By default, it is chosen from the precision that the cell ran in."
    )
    compare: Annotated[
        dict[str, Compared],
        BeforeValidator(_as_comparisons, json_schema_input_type=dict[str, Compared] | Compared),
    ] = Field(
        {},
        description="One comparison for all outputs, or one for each. The default is elementwise.",
    )
    seed: Annotated[list[Seed], BeforeValidator(as_list, json_schema_input_type=list[Seed] | Seed)] = Field(
        [0], min_length=1, description="The seed of generated inputs. Each seed in a list makes one set."
    )
    shapes: dict[str, Shape] = Field(
        {}, description="The shape of a generated input, or the length of a named axis."
    )
    generate: dict[str, DistributionSection] = Field(
        {}, description="The distribution of each generated input."
    )
    requirements: Texts = Field([], description="More packages for this case's environments.")
    files: Texts = Field([], description="Other files, folders or URLs that the model reads.")
    network: bool = Field(False, description="Whether a container may reach the network.")
    timeout: Seconds | None = Field(None, description="The seconds allowed for each step of a cell.")
