"""Read the user's package index settings from pip's and uv's files and environment variables."""

from __future__ import annotations

import configparser
import os
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

import platformdirs

from harness.domain.packages import Indexes
from harness.errors import BadInput, Location

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

UV_INDEX_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_INDEX", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS")
TRUE_WORDS = ("1", "true", "yes", "on")


def user_indexes() -> Indexes:
    """Return pip's and uv's settings combined. If both name a main index, uv's is used."""
    pip, uv = _pip_indexes(), _uv_indexes()
    return replace(
        pip,
        index_url=uv.index_url or pip.index_url,
        extra_index_urls=uv.extra_index_urls + pip.extra_index_urls,
        find_links=uv.find_links + pip.find_links,
        no_index=uv.no_index or pip.no_index,
        first_index_wins=uv.first_index_wins and not pip.extra_index_urls,
    )


def as_source(typed: str, base: Path) -> str:
    """Return a URL unchanged, or a folder relative to `base` as an absolute `file:` URL."""
    return typed if "://" in typed else (base / Path(typed).expanduser()).resolve().as_uri()


def without_credentials(text: str) -> str:
    """Remove the user name and password from every URL in `text`."""
    return re.sub(r"(?<=://)[^/\s]+@", "", text)


def _pip_files() -> list[Path]:
    """Return pip's configuration files, with the lowest priority first."""
    chosen = os.environ.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:
        return []
    system = [
        Path(folder) for folder in platformdirs.site_config_dir("pip", multipath=True).split(os.pathsep)
    ]
    user = [Path.home() / ".pip", Path.home() / ".config" / "pip", platformdirs.user_config_path("pip")]
    has_own = chosen is not None and os.path.exists(chosen)
    folders = [*system, Path("/etc"), *([] if has_own else user), Path(sys.prefix)]
    return [folder / "pip.conf" for folder in folders] + ([Path(chosen)] if chosen else [])


def _pip_indexes() -> Indexes:
    parser = configparser.RawConfigParser(strict=False)
    for path in _pip_files():
        try:
            parser.read(path, encoding="utf-8")
        except (configparser.Error, UnicodeError) as error:
            cause = f"can't read pip's settings ({type(error).__name__})"
            raise BadInput(cause, "Run `pip config list` to see why.", Location(str(path))) from None
    settings: dict[str, str] = {}
    for section in filter(parser.has_section, ("global", "install")):
        settings.update((key.replace("_", "-"), value) for key, value in parser.items(section))
    for name, value in os.environ.items():
        if name.startswith("PIP_") and value:
            settings[name[4:].lower().replace("_", "-")] = value

    def sources(key: str) -> tuple[str, ...]:
        return tuple(as_source(item, Path.cwd()) for item in settings.get(key, "").split())

    return Indexes(
        index_url=next(iter(sources("index-url")), None),
        extra_index_urls=sources("extra-index-url"),
        find_links=sources("find-links"),
        no_index=settings.get("no-index", "").lower() in TRUE_WORDS,
        certificate=settings.get("cert") or os.environ.get("SSL_CERT_FILE"),
        trusted_hosts=tuple(settings.get("trusted-host", "").split()),
    )


def _uv_tables() -> Iterator[tuple[Mapping[str, Any], Path]]:
    """Yield each table of uv's settings with the folder that its paths start from, lowest priority first."""
    if os.environ.get("UV_NO_CONFIG", "").lower() in TRUE_WORDS:
        return
    if chosen := os.environ.get("UV_CONFIG_FILE"):
        yield _read_uv_table(Path(chosen)), Path(chosen).parent
        return
    user = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    for folder in (Path("/etc/uv"), user / "uv"):
        yield _read_uv_table(folder / "uv.toml"), folder
    for folder in (Path.cwd(), *Path.cwd().parents):
        if table := _read_uv_table(folder / "uv.toml") or _read_uv_table(folder / "pyproject.toml"):
            yield table, folder
            return


def _read_uv_table(path: Path) -> Mapping[str, Any]:
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8"))
    except OSError:
        return {}
    except ValueError as error:
        if path.name == "pyproject.toml":
            return {}  # uv also ignores a project file that it can't read.
        raise BadInput(f"can't read uv's settings: {error}", "Fix the file.", Location(str(path))) from None
    table = document.get("tool", {}).get("uv", {}) if path.name == "pyproject.toml" else document
    return {**table, **table.get("pip", {})}


def _uv_variables() -> dict[str, Any]:
    """Return uv's environment variables in the shape of a table from uv.toml."""

    def entry(text: str) -> dict[str, str]:
        named = re.fullmatch(r"([\w.-]+)=(.+)", text)
        return {"name": named[1], "url": named[2]} if named else {"url": text}

    get = os.environ.get
    default = get("UV_DEFAULT_INDEX") or get("UV_INDEX_URL")
    return {
        "index": [entry(text) for text in get("UV_INDEX", "").split()]
        + ([{**entry(default), "default": True}] if default else []),
        "extra-index-url": get("UV_EXTRA_INDEX_URL", "").split(),
        "find-links": [link for link in get("UV_FIND_LINKS", "").split(",") if link],
        "index-strategy": get("UV_INDEX_STRATEGY"),
    }


def _with_credentials(index: Mapping[str, Any]) -> str:
    """Return an index's URL with the login from UV_INDEX_<NAME>_USERNAME and _PASSWORD."""
    prefix = "UV_INDEX_" + re.sub(r"\W", "_", index.get("name", "")).upper()
    login = [quote(os.environ.get(f"{prefix}_{part}", ""), safe="") for part in ("USERNAME", "PASSWORD")]
    url: str = index["url"]
    return url.replace("://", f"://{':'.join(login)}@", 1) if any(login) else url


def _uv_indexes() -> Indexes:
    found, strategy = Indexes(), "first-index"
    for table, base in (*_uv_tables(), (_uv_variables(), Path.cwd())):
        listed = [index for index in table.get("index", []) if not index.get("explicit")]
        flat = [index["url"] for index in listed if index.get("format") == "flat"]
        simple = [index for index in listed if index.get("format") != "flat"]
        defaults = [_with_credentials(index) for index in simple if index.get("default")]
        extras = [_with_credentials(index) for index in simple if not index.get("default")]
        main = next(iter(defaults), table.get("index-url"))
        strategy = table.get("index-strategy") or strategy
        found = Indexes(
            index_url=as_source(main, base) if main else found.index_url,
            extra_index_urls=tuple(as_source(url, base) for url in extras + table.get("extra-index-url", []))
            + found.extra_index_urls,
            find_links=tuple(as_source(link, base) for link in flat + table.get("find-links", []))
            + found.find_links,
            no_index=table.get("no-index", found.no_index),
        )
    return replace(found, first_index_wins=strategy == "first-index")
