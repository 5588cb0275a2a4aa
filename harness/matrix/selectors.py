"""Read selectors, and check their names against the matrix so that a typo can't silently match nothing."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence

from harness import versions
from harness.domain.plan import Selector
from harness.errors import BadInput, Location, placing, suggest
from harness.frameworks import FRAMEWORKS
from harness.matrix.blocks import Block
from harness.matrix.reading import device_name, typed_version


class SelectorReader:
    """Reads selectors, knowing the cases, blocks, configs and devices that they may name."""

    def __init__(self, cases: Collection[str], blocks: Mapping[str, Block]) -> None:
        self._names: dict[str, Collection[str]] = {
            "case": cases,
            "block": blocks,
            "framework": FRAMEWORKS,
            "config": dict.fromkeys(name for block in blocks.values() for name in block.configs),
        }

    def read(self, typed: Mapping[str, Sequence[str] | None]) -> Selector:
        """Return the selector for an entry of the matrix, or raise BadInput for an unknown name."""
        given = {key: values for key in Selector.KEYS if (values := typed.get(key))}
        if not given:
            raise BadInput("this selector is empty, and would match every cell", suggest("", Selector.KEYS))
        return Selector(
            {key: tuple(self._value(key, each) for each in values) for key, values in given.items()}
        )

    def read_only(self, options: Iterable[str]) -> Selector:
        """Return the selector for `--only KEY=VALUE` options.

        A key that is given twice matches either value.
        """
        typed: dict[str, list[str]] = {}
        with placing(Location("--only")):
            for option in options:
                key, equals, value = option.partition("=")
                if not equals:
                    raise BadInput(f"'{option}' is not KEY=VALUE", "For example, --only device=cpu.")
                if key not in Selector.KEYS:
                    raise BadInput(f"unknown key '{key}'", suggest(key, Selector.KEYS))
                is_whole = versions.is_range(value) or value in self._names.get(key, ())
                typed.setdefault(key, []).extend([value] if is_whole else value.split(","))
            return self.read(typed) if typed else Selector({})

    def _value(self, key: str, typed: str) -> str:
        if key == "version":
            return typed if typed == versions.INSTALLED else typed_version(typed)
        if key == "device":
            return _known_device(typed)
        value = typed.lower() if key == "framework" else typed
        if value in self._names[key]:
            return value
        if key == "framework" and typed in self._names["block"]:
            raise BadInput(f"'{typed}' is a block's label, not a framework", "Select it with `block`.")
        raise BadInput(f"unknown {key} '{typed}'", suggest(typed, self._names[key]))


def _known_device(typed: str) -> str:
    """Return a device's normalised name. Plugins are loaded only if no built-in framework has the device."""
    name = device_name(typed)
    if not any(framework.find_device(name) for framework in FRAMEWORKS.values()):
        choices = (each for framework in FRAMEWORKS.values() for each in framework.devices)
        raise BadInput(f"unknown device '{typed}'", suggest(typed, choices))
    return name
