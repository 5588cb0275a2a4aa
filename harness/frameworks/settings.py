"""The flags that are worth trying on a failure, and how they combine with a config."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from harness.domain.plan import Settings

NO_TF32: Settings = {"env": {"NVIDIA_TF32_OVERRIDE": "0"}}
# Keys that set the same thing.
SYNONYMS = {"threads": ("intra_op_num_threads", "INFERENCE_NUM_THREADS")}


@dataclass(frozen=True)
class Passes:
    """Optimiser passes that can be switched off one by one."""

    key: str
    logged_as: str
    """The pattern of a pass's name in the log."""
    all_off: str
    """The config key that switches the optimiser off."""
    logging: Settings = field(default_factory=dict)
    known: tuple[str, ...] = ()
    """A log names no rule inside a pass, and ends at a crash."""
    enablers: tuple[str, ...] = ()
    """They clear the way for others, so switching one off can cure another's fault."""
    groups: tuple[str, ...] = ()


def overlaid(settings: Settings, change: Settings) -> dict[str, Any]:
    """Lists and mappings are added to. Other values are replaced."""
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
    """With `--config`'s keys: `env.NAME` for one entry of a mapping."""
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from ((f"{key}.{name}", entry) for name, entry in value.items())
        else:
            yield key, value


def describe_change(before: Settings, after: Settings) -> str:
    old, new = dict(flattened(before)), dict(flattened(after))
    parts = [f"{key}={_as_typed(value)}" for key, value in new.items() if old.get(key) != value]
    return " and ".join(parts + [f"{key} left out" for key in old if key not in new])


def _as_typed(value: object) -> str:
    if isinstance(value, list):
        return f"[{','.join(value)}]"
    return str(value).lower() if isinstance(value, bool) else str(value)
