"""Opening a model of any format: from a path, a URL or the Hugging Face Hub."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from harness.cases.downloads import digest_in, download, fetch
from harness.cases.files import check_file
from harness.cases.formats.code import ENTRY_POINT, read_code, read_program
from harness.cases.formats.onnx import read_onnx
from harness.cases.formats.openvino_ir import read_ir
from harness.cases.formats.paddle import read_pdmodel, read_pir
from harness.domain.case import Model
from harness.domain.plan import HUB_PREFIX, CodeKind, is_url
from harness.errors import BadInput
from harness.files import hash_values

READERS = {
    ".onnx": read_onnx,
    ".xml": read_ir,
    ".pdmodel": read_pdmodel,
    ".json": read_pir,
    ".pt2": read_program,
}


def open_model(
    source: str, downloads: Path, kind: CodeKind | None = None, beside: Sequence[str] = ()
) -> Model:
    """`beside` has the URLs of its weights, if it is at a URL itself."""
    if is_url(source):
        folder = download_folder([source, *beside], downloads)
        path, *_ = [fetch(address, folder) for address in (source, *beside)]
    elif source.startswith(HUB_PREFIX):
        path = download(source, downloads)
    elif match := ENTRY_POINT.fullmatch(source):
        return read_code(Path(match["path"]), match["function"], kind)
    else:
        path = Path(source)
    check_file(path, "the model")
    if path.suffix.lower() not in READERS:
        raise BadInput(
            f"{path} is not in a model format that can be read",
            "Give an .onnx file, OpenVINO's .xml, Paddle's .pdmodel or .json, or PyTorch's .pt2. "
            "Export others to ONNX, or load them in a `module` or a `script`.",
        )
    return READERS[path.suffix.lower()](path)


def download_folder(addresses: Sequence[str], downloads: Path) -> Path:
    return downloads / hash_values(list(map(digest_in, addresses)))[:16]
