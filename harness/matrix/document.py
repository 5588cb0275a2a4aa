"""Parse a matrix's YAML, keeping every scalar as the text that was typed and recording the line of every
value.

An ordinary YAML loader would turn the version 1.20 into 1.2, and the config name `off` into False.
"""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from harness.domain.plan import CaseSpec
from harness.errors import BadInput, Location

MAX_BYTES = 1 << 20
MAX_VALUES = 200_000
MAX_DEPTH = 20
NULLS = ("", "~", "null", "Null", "NULL")
PLAIN_TAGS = re.compile(r"tag:yaml\.org,2002:(str|int|float|bool|null|seq|map|merge)")
KeyPath = tuple[str | int, ...]


@dataclass(frozen=True)
class Document:
    """A parsed matrix, with the location of each of its values for error messages."""

    data: Any
    source: Path
    folder: Path
    """Relative paths in the matrix start from this folder."""
    locations: Mapping[KeyPath, Location]
    found_cases: Mapping[str, CaseSpec] = field(default_factory=dict)
    """The cases that were found in a folder of test data. They replace the single case in `data`."""
    reference_release: tuple[str, str] | None = None
    """The block and the version that `--reference` names. The block need not list that version."""

    def locate(self, *path: str | int) -> Location:
        """Return the location of the value at `path`, or else of the nearest value that encloses it."""
        prefixes = (path[:length] for length in range(len(path), -1, -1))
        return next(
            (self.locations[each] for each in prefixes if each in self.locations), Location(str(self.source))
        )


@dataclass
class _Node:
    line: int
    value: str | list[_Node] | dict[str, _Node] | None
    size: int = 1
    """The node holds this many values once its aliases are expanded."""
    depth: int = 1
    key_lines: dict[str, int] = field(default_factory=dict)


def read_document(path: Path) -> Document:
    """Read a matrix file, or raise BadInput with the line at fault."""
    data, locations = parse_yaml(_read_text(path), str(path))
    return Document(data, path, path.absolute().parent, locations)


def parse_yaml(text: str, source: str) -> tuple[Any, dict[KeyPath, Location]]:
    """Return the data in `text`, and the location of each value by its path of keys."""
    try:
        root = _Composer(text, source).compose()
    except yaml.YAMLError as error:
        raise _syntax_error(error, text, source) from None
    locations: dict[KeyPath, Location] = {(): Location(source, root.line)}
    return _plain(root, (), locations, source), locations


def _read_text(path: Path) -> str:
    where = Location(str(path))
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(
            f"can't read it: {error.strerror}", "Check the path and its permissions.", where
        ) from None
    if len(raw) > MAX_BYTES:
        cause = f"the file is past the limit of {MAX_BYTES >> 20} MiB for a matrix"
        raise BadInput(cause, "Split it, or use version ranges and anchors.", where)
    try:
        text = raw.decode(
            "utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
        )
    except UnicodeDecodeError as error:
        where = Location(str(path), raw.count(b"\n", 0, error.start) + 1)
        raise BadInput("this line is not UTF-8 text", "Save the file as UTF-8.", where) from None
    # Text pasted from a web page is often indented with no-break spaces.
    return re.sub(r"(?m)^[ \xa0]+|[:,-]\xa0", lambda match: match[0].replace("\xa0", " "), text)


def _syntax_error(error: yaml.YAMLError, text: str, source: str) -> BadInput:
    """Turn a YAML error into a message that suggests the likeliest fix."""
    lines = text.splitlines() or [""]
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark is not None:
        number, cause = min(error.problem_mark.line + 1, len(lines)), error.problem
        if error.context_mark is not None and error.context_mark.line + 1 < number:
            cause = f"{cause}, {error.context} that starts on line {error.context_mark.line + 1}"
    else:
        number, cause = text.count("\n", 0, getattr(error, "position", 0)) + 1, str(error).partition("\n")[0]
    line = lines[min(number, len(lines)) - 1]
    if "\t" in line:
        hint = "Use spaces, not tabs."
    elif foreign := re.search(r"(?m)^\s*(```|//)", text):
        hint = f"Remove the lines that start with {foreign[1]}. A comment starts with #."
    elif re.search(r"[:\[,-] *[>!]=?\s*\d", line):
        hint = 'Put quotes around a version range: ">=1.19,<1.22".'
    else:
        hint = "Check the indentation, and that every bracket and quote is closed."
    return BadInput(f"this is not valid YAML: {cause}", hint, Location(source, number))


class _Composer:
    """Builds nodes from the parser's events, so that the size limits apply before any alias is expanded."""

    def __init__(self, text: str, source: str) -> None:
        self._events: Iterator[Any] = yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        self._source = source
        self._anchors: dict[str, _Node] = {}

    def compose(self) -> _Node:
        root = _Node(1, None)
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                node = self._node(event, 1)
                if root.value is not None and node.value is not None:
                    raise self._error(
                        node.line, "a second YAML document starts here", "Remove the `---` line."
                    )
                root = root if node.value is None else node
        return root

    def _error(self, line: int, cause: str, suggestion: str) -> BadInput:
        return BadInput(cause, suggestion, Location(self._source, line))

    def _node(self, event: Any, depth: int) -> _Node:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(line, f"no anchor &{event.anchor} ends above this line", "Define it first.")
            node = self._anchors[event.anchor]
        elif event.tag and not PLAIN_TAGS.fullmatch(event.tag):
            raise self._error(line, f"the tag {event.tag} is not allowed", "Remove it, or quote the value.")
        elif depth > MAX_DEPTH:
            node = _Node(line, None)
        elif isinstance(event, yaml.ScalarEvent):
            node = _Node(line, None if event.implicit[0] and event.value in NULLS else event.value)
            if re.search("[\0\ud800-\udfff]", event.value):
                raise self._error(line, "this value holds a character that is not text", "Remove the escape.")
        else:
            node = self._collection(event, line, depth)
        if depth + node.depth - 1 > MAX_DEPTH:
            raise self._error(line, f"nesting is past the limit of {MAX_DEPTH} levels", "Flatten it.")
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _collection(self, start: Any, line: int, depth: int) -> _Node:
        items: list[_Node] = []
        node = _Node(line, items)
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            items.append(self._node(event, depth + 1))
            node.size, node.depth = node.size + items[-1].size, max(node.depth, items[-1].depth + 1)
            if node.size > MAX_VALUES:
                cause = f"with its aliases expanded, this is past the limit of {MAX_VALUES:,} values"
                raise self._error(event.start_mark.line + 1, cause, "Use fewer aliases within aliases.")
        if isinstance(start, yaml.MappingStartEvent):
            self._pair_up(node, items)
        return node

    def _pair_up(self, node: _Node, items: list[_Node]) -> None:
        """Turn alternating keys and values into a mapping, applying `<<` and refusing duplicate keys."""
        own: dict[str, _Node] = {}
        merged: dict[str, _Node] = {}
        for key, value in zip(items[::2], items[1::2], strict=True):
            if not isinstance(key.value, str):
                hint = "Put quotes around it, or around a value that holds braces."
                raise self._error(key.line, "a key must be a plain name", hint)
            if key.value == "<<":
                for other in value.value if isinstance(value.value, list) else [value]:
                    if not isinstance(other.value, dict):
                        raise self._error(key.line, "`<<` merges only mappings", "Give it a mapping's alias.")
                    merged = {**other.value, **merged}
            elif key.value in own:
                cause = f"duplicate key '{key.value}', first given on line {node.key_lines[key.value]}"
                raise self._error(key.line, cause, "Rename one of them, or merge the two.")
            else:
                own[key.value], node.key_lines[key.value] = value, key.line
        node.value = {**merged, **own}


def _plain(node: _Node, path: KeyPath, locations: dict[KeyPath, Location], source: str) -> Any:
    """Convert a node to lists, dicts and strings, and record each value's line in `locations`."""
    if not isinstance(node.value, (list, dict)):
        return node.value
    children: dict[Any, _Node] = node.value if isinstance(node.value, dict) else dict(enumerate(node.value))
    plain = {}
    for key, child in children.items():
        locations[(*path, key)] = Location(source, node.key_lines.get(key, child.line))
        plain[key] = _plain(child, (*path, key), locations, source)
    return plain if isinstance(node.value, dict) else list(plain.values())
