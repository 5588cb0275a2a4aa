"""Download a model's files from a URL or from the Hugging Face Hub into the cache.

A URL is written `https://HOST/PATH#sha256=DIGEST`, and only a file that matches its digest enters the cache.
A file on the Hub is written `hf://OWNER/REPOSITORY[@REVISION]/PATH`.
"""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import tempfile
from pathlib import Path, PurePosixPath
from typing import IO
from urllib.parse import unquote, urlsplit

from harness.domain.model_formats import ONNX
from harness.domain.plan import shown_address
from harness.errors import BadInput, Unavailable
from harness.files import hash_files, hash_values
from harness.frameworks import known_formats
from harness.log import LOG, log_duration

TIMEOUT_S = (10.0, 60.0)
TRANSIENT_STATUSES = (408, 429, *range(500, 600))
"""These say nothing about the address, so the case is `unavailable` for now, and not bad input."""

HUB_ADDRESS = re.compile(r"hf://(?P<repository>[^/@]+/[^/@]+)(?:@(?P<revision>[^/]+))?/(?P<path>.+)")


def digest_in(address: str) -> str:
    """Return the SHA-256 digest that ends a URL, or raise BadInput if there is none."""
    match = re.fullmatch(r"sha256=([0-9a-fA-F]{64})", urlsplit(address).fragment)
    if match is None:
        hint = "Give the 64 digits that `sha256sum` prints, as `sha256:` beside `model` or as #sha256=DIGEST."
        raise BadInput(f"{shown_address(address)} has no SHA-256 checksum", hint)
    return match[1].lower()


def fetch(address: str, folder: Path) -> Path:
    """Download a URL into `folder` and return the file's path.

    A file that is already there and matches the digest is reused.
    """
    digest, name = digest_in(address), PurePosixPath(unquote(urlsplit(address).path)).name
    if name in ("", "..") or "\0" in name:
        raise BadInput(
            f"{shown_address(address)} does not name a file", "Give the address of the file itself."
        )
    path = folder / name
    if path.is_file() and hash_files([path]) == digest:
        LOG.info("reused %s from the cache", name)
        return path
    folder.mkdir(parents=True, exist_ok=True)
    # The file has no name until it is complete, so a killed run leaves no partial download.
    with (
        log_duration("downloaded %s from %s", name, urlsplit(address).hostname),
        tempfile.TemporaryFile(dir=folder) as unnamed,
    ):
        if (found := _download(address, unnamed)) != digest:
            cause = f"{shown_address(address)} has the SHA-256 {found}, not {digest}"
            raise BadInput(
                cause, "The file has changed, or was cut short. Check the address and the checksum."
            )
        _copy_into_place(unnamed, path)
    return path


def _download(address: str, file: IO[bytes]) -> str:
    """Write the body of a URL to `file`, and return its SHA-256 digest."""
    import requests
    from requests.adapters import HTTPAdapter
    from urllib3 import Retry

    # The last answer is returned, so that its status can be shown. Retry-After could stall a run for hours.
    retries = Retry(
        total=2,
        backoff_factor=0.3,
        status_forcelist=TRANSIENT_STATUSES,
        raise_on_status=False,
        respect_retry_after_header=False,
    )
    digest = hashlib.sha256()
    try:
        with requests.Session() as session:
            for scheme in ("http://", "https://"):
                session.mount(scheme, HTTPAdapter(max_retries=retries))
            with session.get(address, stream=True, timeout=TIMEOUT_S) as response:
                response.raise_for_status()
                for block in response.iter_content(1 << 20):
                    digest.update(block)
                    file.write(block)
    except requests.RequestException as error:
        status = error.response.status_code if error.response is not None else None
        reason = f"HTTP {status}" if status else type(error).__name__
        cause = f"can't download {shown_address(address)} ({reason})"
        # requests makes a malformed address a ValueError too.
        if status in TRANSIENT_STATUSES or not (status or isinstance(error, ValueError)):
            raise Unavailable(f"{cause}. Check the address and the network, or try again later") from None
        raise BadInput(cause, "Check the address.") from None
    return digest.hexdigest()


def _copy_into_place(unnamed: IO[bytes], path: Path) -> None:
    """Copy a finished download to `path` atomically."""
    unnamed.seek(0)
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".", delete=False) as copy:
        try:
            shutil.copyfileobj(unnamed, copy)
            copy.flush()
            os.chmod(copy.name, 0o644)
            os.replace(copy.name, path)
        finally:
            Path(copy.name).unlink(missing_ok=True)


def download(address: str, downloads: Path) -> Path:
    """Download an `hf://` model with its weight files, and return the model's path."""
    # This is imported late, because the `formats` package imports this module.
    from harness.cases.formats.onnx import external_data_of

    match = HUB_ADDRESS.fullmatch(address)
    if match is None or ".." in match["path"].split("/"):
        raise BadInput(
            f"'{address}' does not name a file", "Write it as hf://OWNER/REPOSITORY/path/model.onnx."
        )
    # Files go in a plain folder, because ONNX Runtime refuses external data behind the symbolic links of the
    # Hub's own cache.
    folder = downloads / hash_values(match["repository"], match["revision"])[:16]

    def fetch_file(path: str) -> Path:
        return _from_hub(match["repository"], match["revision"], path, folder)

    model = fetch_file(match["path"])
    companions = external_data_of(model) if model.suffix == ".onnx" else []
    model_format = next((each for each in known_formats() if model.suffix.lower() in each.suffixes), None)
    if model_format is not None and model_format != ONNX:
        companions += map(model.with_suffix, model_format.weight_suffixes)
    for companion in companions:
        fetch_file(companion.relative_to(folder).as_posix())
    return model


def _from_hub(repository: str, revision: str | None, path: str, folder: Path) -> Path:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import HFValidationError

    try:
        with log_duration("fetched %s of %s from the Hugging Face Hub or the cache", path, repository):
            return Path(hf_hub_download(repository, path, revision=revision, local_dir=folder))
    except Exception as error:
        # The Hub's client raises its own errors and those of whichever HTTP library it is built on.
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        cause = f"can't download {path} from {repository}: {reason}"
        responses = (getattr(each, "response", None) for each in (error, error.__cause__))
        status = next((each.status_code for each in responses if each is not None), None)
        if status in TRANSIENT_STATUSES or not (status or isinstance(error, HFValidationError)):
            raise Unavailable(f"{cause}. Check the network, or try again later") from None
        raise BadInput(cause, "Check the name. For a private or gated model, set HF_TOKEN.") from None
