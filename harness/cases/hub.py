"""Models named as `hf://OWNER/REPOSITORY[@REVISION]/PATH`."""

from __future__ import annotations

import re
from pathlib import Path

from harness.cases.formats.onnx import external_data_of
from harness.errors import BadInput
from harness.files import hash_values

ADDRESS = re.compile(r"hf://(?P<repository>[^/@]+/[^/@]+)(?:@(?P<revision>[^/]+))?/(?P<path>.+)")
WEIGHTS_SUFFIXES = {".xml": ".bin", ".pdmodel": ".pdiparams", ".json": ".pdiparams"}


def download(address: str, downloads: Path) -> Path:
    match = ADDRESS.fullmatch(address)
    if match is None or ".." in match["path"].split("/"):
        raise BadInput(
            f"'{address}' does not name a file", "Write it as hf://OWNER/REPOSITORY/path/model.onnx."
        )
    # A plain folder, since ONNX Runtime refuses external data behind the Hub cache's symbolic links.
    folder = downloads / hash_values(match["repository"], match["revision"])[:16]

    def fetch(path: str) -> Path:
        return _fetch(match["repository"], match["revision"], path, folder)

    model = fetch(match["path"])
    companions = external_data_of(model) if model.suffix == ".onnx" else []
    if model.suffix in WEIGHTS_SUFFIXES:
        companions.append(model.with_suffix(WEIGHTS_SUFFIXES[model.suffix]))
    for companion in companions:
        fetch(companion.relative_to(folder).as_posix())
    return model


def _fetch(repository: str, revision: str | None, path: str, folder: Path) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, path, revision=revision, local_dir=folder))
    except Exception as error:
        # The Hub's client raises its own errors and those of whichever HTTP library it is built on.
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        raise BadInput(
            f"can't download {path} from {repository}: {reason}",
            "Check the name and the network. For a private or gated model, set HF_TOKEN.",
        ) from None
