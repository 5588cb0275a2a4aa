"""The files that a worker has been sent."""

from __future__ import annotations

import shutil
import uuid
from contextlib import suppress
from pathlib import Path

from harness.errors import Unavailable
from harness.fleet.parcels import Blob, Parcel
from harness.hashing import hash_files, hash_values


class Depot:
    def __init__(self, lasting: Path, scratch: Path) -> None:
        self._lasting = lasting
        self._scratch = scratch
        for folder in (lasting, scratch):
            folder.mkdir(parents=True, exist_ok=True)

    def path_of(self, blob: Blob) -> Path:
        return (self._lasting if blob.is_lasting else self._scratch) / blob.digest

    def lacks(self, blob: Blob) -> bool:
        path = self.path_of(blob)
        return not path.is_file() or path.stat().st_size != blob.size

    def receive(self, blob: Blob, offset: int, data: bytes) -> None:
        """It takes its place only once it is whole and has the right hash."""
        draft = self._scratch / (f"{blob.digest}.part" if len(data) < blob.size else uuid.uuid4().hex)
        with draft.open("r+b" if offset else "wb") as file:
            file.seek(offset)
            file.write(data)
        if offset + len(data) >= blob.size:
            if hash_files([draft]) != blob.digest:
                raise Unavailable("a file changed while it was being sent to a worker")
            draft.replace(self.path_of(blob))

    def folder_of(self, parcel: Parcel) -> Path:
        """Copies and not links, so that code which writes to its files can't spoil another case's."""
        folder = self._lasting / f"parcel-{hash_values(repr(parcel))[:32]}"
        if not folder.exists():
            (draft := self._scratch / uuid.uuid4().hex).mkdir()
            for name, blob, mode in parcel.files:
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(self.path_of(blob), draft / name)
                (draft / name).chmod(mode)
            # This fails if another job got there first, with the same files.
            with suppress(OSError):
                draft.rename(folder)
        return folder
