"""Keeps user names, home paths and credentials out of a reproducer."""

from __future__ import annotations

import getpass
import hashlib
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from harness.domain.plan import Settings
from harness.envs.index_settings import without_credentials
from harness.frameworks import FRAMEWORKS
from harness.frameworks.settings import flattened

ANY_HOME = r"(?:/home|/Users|[A-Za-z]:\\+Users)[/\\]+[^/\\\s\"'<>\x00-\x1f]+"
# Paddle stores the Python stack that made each operator.
STACK_FOLDER = r'(?<=File ")[^"\x00-\x1f]*[/\\](?!")|(?<=File \\")[^"\x00-\x1f]*[/\\](?!")'
SECRET_NAME = re.compile(
    r"TOKEN(?![A-Z]|_(IDS?|TYPE))|SECRET|PASSW|CREDENTIAL|AUTH|(^|[_.])(API)?KEY($|_)|PROXY", re.IGNORECASE
)
SHORTEST_SECRET = 6
# These user names identify nobody, and are ordinary words in a framework's messages.
COMMON_USERS = {"root", "user", "admin", "ubuntu", "runner", "test", "dev", "node", "model"}


class Redactor:
    """Removes the given folders, any home folder, the user's name and secret values from text and files."""

    def __init__(self, folders: Iterable[Path], settings: Settings) -> None:
        named = {
            str(each) for folder in (*folders, Path.cwd()) for each in (folder.absolute(), folder.resolve())
        }
        self._folders = _any_folder(name for name in named if name.count("/") > 1)
        self._homes = f"{ANY_HOME}|{_any_folder([os.path.expanduser('~')])}"
        self._salt = os.urandom(16)
        self._user = r"(?!)"
        with suppress(OSError, KeyError):
            if len(user := getpass.getuser()) > 2 and user.lower() not in {*COMMON_USERS, *FRAMEWORKS}:
                self._user = rf"(?<![A-Za-z0-9]){re.escape(user)}(?![A-Za-z0-9])"
        secrets = (
            value for name, value in (*flattened(settings), *os.environ.items()) if SECRET_NAME.search(name)
        )
        self._secrets = [each for each in map(str, secrets) if len(each) >= SHORTEST_SECRET]

    def text(self, text: str) -> str:
        """Return text with each private part replaced by a placeholder."""
        for secret in self._secrets:
            text = text.replace(secret, "[removed]")
        text = re.sub(r"(?<=://)(\S+)\?\S+", r"\1", without_credentials(text))
        text = re.sub(
            r"(\S+)=\S+",
            lambda found: f"{found[1]}=[removed]" if SECRET_NAME.search(found[1]) else found[0],
            text,
        )
        for pattern, stand_in in ((self._folders, "."), (self._homes, "~"), (self._user, "USER")):
            text = re.sub(pattern, stand_in, text)
        return text

    def data(self, value: Any) -> Any:
        """Redact the texts in a JSON value, and drop the entries that are named like secrets."""
        if isinstance(value, Mapping):
            return {key: self.data(each) for key, each in value.items() if not SECRET_NAME.search(key)}
        if isinstance(value, list):
            return list(map(self.data, value))
        return self.text(value) if isinstance(value, str) else value

    def masked(self, content: bytes) -> bytes:
        """Mask the paths in a file. The user's name alone is kept, since it may be a word of the format."""
        in_a_path = rf"(?<=[/\\]){self._user}(?=[/\\])"
        return re.sub(
            "|".join((STACK_FOLDER, self._folders, self._homes, in_a_path)).encode(), self._mask, content
        )

    def path(self, text: str) -> str:
        """Mask the paths in a text, exactly as `masked` does in a file."""
        return self.masked(text.encode()).decode()

    def name(self, name: str) -> str:
        """Mask the paths and the user's name in an identifier that can be renamed freely."""
        return re.sub(self._user.encode(), self._mask, self.masked(name.encode())).decode()

    def _mask(self, found: re.Match[bytes]) -> bytes:
        """Return random letters for a match.

        The length is kept, so a binary file stays valid. Equal names get equal masks, so a graph stays
        connected.
        """
        noise = hashlib.shake_128(self._salt + found[0]).digest(len(found[0]))
        return bytes(
            old if old in b"/\\" else ord("a") + new % 26 for old, new in zip(found[0], noise, strict=True)
        )


def _any_folder(folders: Iterable[str]) -> str:
    longest_first = sorted((each for each in folders if len(each) > 1), key=len, reverse=True)
    return "|".join(rf"(?<![\w.]){re.escape(each)}(?![\w-])" for each in longest_first) or r"(?!)"
