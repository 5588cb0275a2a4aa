"""Combines and describes settings, for the search for a workaround."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from harness.domain.plan import Settings

NO_TF32: Settings = {"env": {"NVIDIA_TF32_OVERRIDE": "0"}}
# These keys set the same thing, so a change to the first is applied to whichever one a config has.
SYNONYMS = {"threads": ("intra_op_num_threads", "INFERENCE_NUM_THREADS")}


@dataclass(frozen=True)
class Passes:
    """Describes the optimiser passes of a framework that can switch them off one by one."""

    key: str
    """The config key that takes a list of passes to switch off."""
    logged_as: str
    """A regular expression whose one group captures a pass's name in the log."""
    all_off: str
    """The config key that switches the optimiser off."""
    logging: Settings = field(default_factory=dict)
    """The settings that make the framework log its passes."""
    known: tuple[str, ...] = ()
    """Passes to try even if they are not logged. A log omits the rules in a pass, and ends at a crash."""
    enablers: tuple[str, ...] = ()
    """Passes that prepare the graph for others, so that switching one off can hide another's fault."""
    groups: tuple[str, ...] = ()
    """Passes that only run a group of rules, each of which can be switched off by itself."""


def overlaid(settings: Settings, change: Settings) -> dict[str, Any]:
    """Return `settings` with `change` applied. Lists and mappings are extended, and the rest replaced."""
    merged = dict(settings)
    for key, value in change.items():
        for name in [name for name in (key, *SYNONYMS.get(key, ())) if name in settings] or [key]:
            if isinstance(value, Mapping):
                merged[name] = {**settings.get(name, {}), **value}
            elif isinstance(value, list):
                merged[name] = list(dict.fromkeys([*settings.get(name, []), *value]))
            else:
                merged[name] = str(value) if name.isupper() else value
    return merged


def flattened(settings: Settings) -> Iterator[tuple[str, Any]]:
    """Yield each setting under the key that `--config` takes, such as `env.NAME` for a mapping's entry."""
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from ((f"{key}.{name}", entry) for name, entry in value.items())
        else:
            yield key, value


def describe_change(before: Settings, after: Settings) -> str:
    """Describe the difference between two configs, as in `threads=1 and fusion left out`."""
    old, new = dict(flattened(before)), dict(flattened(after))
    parts = [f"{key}={_as_typed(value)}" for key, value in new.items() if old.get(key) != value]
    return " and ".join(parts + [f"{key} left out" for key in old if key not in new])


def _as_typed(value: object) -> str:
    if isinstance(value, list):
        return f"[{','.join(value)}]"
    return str(value).lower() if isinstance(value, bool) else str(value)
