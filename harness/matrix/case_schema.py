"""The keys of a case."""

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


Word = BeforeValidator(_in_lower_case)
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
    """A value is (pixel * scale - mean) / std."""

    image: str
    size: Size | None = Field(None, description="[height, width]. Omitted: the model's, or the image's own.")
    layout: Annotated[
        Literal["NCHW", "NHWC", "CHW", "HWC", "NHW", "HW"] | None,
        BeforeValidator(lambda value: str(value).upper()),
    ] = None
    channels: Annotated[
        Literal["rgb", "bgr", "grey", "rgba", "bgra"] | None, Word, WithJsonSchema({"type": "string"})
    ] = None
    resize: Annotated[Literal["stretch", "letterbox", "crop"], Word] = "stretch"
    background: int | None = Field(None, ge=0, le=255, description="The grey behind alpha and a letterbox.")
    scale: Positive | None = None
    mean: Numbers | None = None
    std: (
        Annotated[list[Positive], BeforeValidator(as_list, json_schema_input_type=list[Number] | Number)]
        | None
    ) = None


class DistributionSection(Section):
    distribution: Annotated[Literal["uniform", "normal"] | None, Word] = Field(
        None, description="Omitted: uniform if `range` is given alone."
    )
    range: tuple[Number, Number] | None = Field(None, description="Both ends are included.")
    mean: Number | None = None
    std: Amount | None = None
    dtype: str | None = Field(None, description="For a module or a script. Omitted: float32.")


class ComparisonSection(ToleranceSection):
    method: Annotated[Method, Word] = "elementwise"
    min: Share | None = Field(None, description="The least cosine, or the least overlap of masks.")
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
    format: Annotated[Literal["xyxy", "xywh", "cxcywh"] | None, Word] = None
    activation: Annotated[Literal["softmax", "sigmoid"] | None, Word] = None
    background: int | None = None
    threshold: Number | None = None
    iou: Share | None = None
    score_tolerance: Amount | None = None
    distance: Amount | None = None
    heatmaps: bool | None = None
    frame: Size | None = Field(None, description="For pictures: the [height, width] that coordinates are in.")
    max_error_rate: Amount | None = None


def _as_comparison(value: Any) -> Any:
    return {"method": value} if isinstance(value, str) else value


def _as_comparisons(value: Any) -> Any:
    """A method alone is for every output."""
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
    model: Texts = Field(
        [], description="A path, hf://OWNER/REPOSITORY/PATH or a URL; or several formats of one."
    )
    sha256: str | None = Field(None, description="The checksum of a model at a URL.")
    module: str | None = Field(None, description="FILE.py:FUNCTION, which returns a PyTorch module.")
    script: str | None = Field(None, description="FILE.py:FUNCTION, which takes the device and the config.")
    outputs: Texts = Field([], description="Names for the outputs that a module or script returns in order.")
    inputs: Sets | None = Field(
        None, description="A file; a file, image or list for each name; or a list of sets."
    )
    expected: Sets | None = Field(None, description="As `inputs`. Omitted: the voted reference.")
    reference: SelectorSection | None = Field(
        None, description="One cell to take as right, in place of a vote."
    )
    tolerance: ToleranceSection | None = Field(
        None, description="Omitted: chosen from the precision that ran."
    )
    compare: Annotated[
        dict[str, Compared],
        BeforeValidator(_as_comparisons, json_schema_input_type=dict[str, Compared] | Compared),
    ] = Field({}, description="A comparison for every output, or for each by name. Omitted: elementwise.")
    seed: Annotated[list[Seed], BeforeValidator(as_list, json_schema_input_type=list[Seed] | Seed)] = Field(
        [0], min_length=1, description="For generated inputs. Several make several sets."
    )
    shapes: dict[str, Shape] = Field(
        {}, description="For generated inputs: an input's shape, or an axis's length."
    )
    generate: dict[str, DistributionSection] = Field({}, description="For generated inputs: their values.")
    requirements: Texts = Field([], description="More packages for this case's environments.")
    files: Texts = Field([], description="Other files, folders or URLs that the model reads.")
    network: bool = Field(False, description="Whether a container may reach the network.")
    timeout: Seconds | None = Field(None, description="Seconds for each cell of this case.")
