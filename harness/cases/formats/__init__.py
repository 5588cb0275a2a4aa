"""Opens a model of any format from a path, a URL or the Hugging Face Hub."""

from __future__ import annotations

import pkgutil
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from harness.cases.downloads import digest_in, download, fetch
from harness.cases.files import check_file
from harness.cases.formats.code import ENTRY_POINT, read_code
from harness.domain.case import Model
from harness.domain.plan import HUB_PREFIX, CodeKind, is_url
from harness.errors import BadInput
from harness.files import hash_values
from harness.frameworks import FRAMEWORKS, known_formats

_IMPORTING = threading.Lock()


def open_model(
    source: str, downloads: Path, kind: CodeKind | None = None, beside: Sequence[str] = ()
) -> Model:
    """Download a model if necessary, and read its signature with the reader for its suffix.

    If the model is at a URL, `beside` holds the URLs of its weights.
    """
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
    for model_format in known_formats():
        if model_format.reader and path.suffix.lower() in model_format.suffixes:
            return _reader(model_format.reader)(path)
    raise _unknown_format(path)


def download_folder(addresses: Sequence[str], downloads: Path) -> Path:
    """Return the folder in the cache that holds the files from these URLs together."""
    return downloads / hash_values(list(map(digest_in, addresses)))[:16]


def _reader(name: str) -> Callable[[Path], Model]:
    try:
        # Threads prepare cases at the same time, and one could otherwise get a half-imported module.
        with _IMPORTING:
            reader: Callable[[Path], Model] = pkgutil.resolve_name(name)
    except (ImportError, AttributeError) as error:
        cause = f"the model reader {name} can't be imported: {error}"
        raise BadInput(cause, "Reinstall the package that provides it.") from None
    return reader


def _unknown_format(path: Path) -> BadInput:
    suffixes = dict.fromkeys(suffix for each in known_formats() for suffix in each.suffixes)
    hint = (
        f"Give a file that ends in one of {', '.join(suffixes)}. Export other models to ONNX, "
        "load them in a `module` or a `script`, or install a plugin that reads them."
    )
    problems = "".join(f"\n  Note that {problem}" for problem in FRAMEWORKS.plugin_problems())
    return BadInput(f"{path} is not in a model format that can be read", hint + problems)
