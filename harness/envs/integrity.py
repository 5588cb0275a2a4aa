"""Checks a virtual environment's files against the RECORD that each installed wheel left there."""

from __future__ import annotations

import base64
import csv
import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

NeedsHash = Callable[[os.stat_result], bool]
"""Says whether a file of the right size must be read too. Reading them all can take seconds."""


@dataclass(frozen=True)
class Damage:
    """A file that is not as it was installed. `path` is relative to site-packages."""

    package: str
    path: str
    problem: str

    def __str__(self) -> str:
        return f"{self.path} {self.problem}"


def records_in(environment: Path) -> list[str]:
    """Return the path of each package's RECORD, relative to the environment."""
    found = environment.glob("lib/*/site-packages/*.dist-info/RECORD")
    return sorted(str(path.relative_to(environment)) for path in found)


def find_damage(environment: Path, records: Iterable[str], needs_hash: NeedsHash) -> list[Damage]:
    """Return the files that are missing, or differ from what these RECORDs list."""
    damage: list[Damage] = []
    listed: dict[tuple[str, str], list[tuple[str, str, str]]] = defaultdict(list)
    for record in (environment / each for each in records):
        package, site = record.parent.name.partition("-")[0], str(record.parents[1])
        try:
            for path, digest, size in filter(None, csv.reader(record.read_text("utf-8").splitlines())):
                # Python writes these again whenever it likes.
                if not path.endswith(".pyc"):
                    listed[site, path].append((package, digest, size))
        except (OSError, ValueError, csv.Error):
            damage.append(Damage(package, f"{record.parent.name}/RECORD", "can't be read"))
    for (site, path), claims in listed.items():
        # Two packages may ship one file, and then either one's copy is right.
        problems = [_problem(f"{site}/{path}", digest, size, needs_hash) for _, digest, size in claims]
        if all(problems):
            damage.append(Damage(claims[0][0], path, str(problems[0])))
    return damage


def _problem(path: str, digest: str, size: str, needs_hash: NeedsHash) -> str | None:
    try:
        status = os.stat(path)
        if size and str(status.st_size) != size:
            return f"has {status.st_size} bytes, not {size}"
        algorithm, _, expected = digest.partition("=")
        if algorithm == "sha256" and needs_hash(status) and expected.rstrip("=") not in _sha256(path):
            return "has changed"
    except (FileNotFoundError, NotADirectoryError):
        return "is missing"
    except (PermissionError, IsADirectoryError):
        return "can't be read"
    return None


def _sha256(path: str) -> tuple[str, str]:
    """Return a file's digest as a RECORD should spell it, and in the hexadecimal that some wheels use."""
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return base64.urlsafe_b64encode(digest.digest()).decode().rstrip("="), digest.hexdigest()
