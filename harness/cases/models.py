"""Opening a model of any format, from a path or from the Hugging Face Hub."""

from __future__ import annotations

from pathlib import Path

from harness.cases.files import check_file
from harness.cases.hub import download
from harness.cases.ir_model import read_ir
from harness.cases.onnx_model import read_onnx
from harness.cases.paddle_model import read_pdmodel, read_pir
from harness.domain.case import Model
from harness.domain.plan import HUB_PREFIX
from harness.errors import BadInput

READERS = {".onnx": read_onnx, ".xml": read_ir, ".pdmodel": read_pdmodel, ".json": read_pir}


def open_model(source: str, downloads: Path) -> Model:
    path = download(source, downloads) if source.startswith(HUB_PREFIX) else Path(source)
    check_file(path, "the model")
    if path.suffix.lower() not in READERS:
        raise BadInput(
            f"{path} is not in a model format that can be read",
            "Give an .onnx file, OpenVINO's .xml, or Paddle's .pdmodel or .json. Export others to ONNX.",
        )
    return READERS[path.suffix.lower()](path)
