"""The frameworks by name: those that are built in, and those that plugins add through an entry point."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from harness.errors import BadInput
from harness.frameworks.base import REPRO_TEMPLATE, Framework, adapter_file
from harness.log import LOG

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

ENTRY_POINT_GROUP = "infermatrix.frameworks"


@dataclass
class _Plugins:
    frameworks: dict[str, Framework] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    """For each name whose plugin can't be used, a message that says why."""


class Registry(Mapping[str, Framework]):
    """Maps names to frameworks. Plugins are loaded only once a lookup or a loop goes past the built-in ones.

    A loop leaves out a plugin that can't be used. Asking for it by name raises BadInput with the reason.
    """

    def __init__(self, built_in: Iterable[Framework]) -> None:
        self.built_in = {framework.name: framework for framework in built_in}
        self._loaded: _Plugins | None = None

    def __getitem__(self, name: str) -> Framework:
        if name in self.built_in:
            return self.built_in[name]
        if problem := self._plugins().problems.get(name):
            raise BadInput(problem, "Upgrade the plugin, or uninstall it.")
        return self._plugins().frameworks[name]

    def __iter__(self) -> Iterator[str]:
        yield from self.built_in
        yield from self._plugins().frameworks

    def __len__(self) -> int:
        return len(self.built_in) + len(self._plugins().frameworks)

    def plugin_problems(self) -> list[str]:
        """Return a message for each installed plugin that can't be used."""
        return list(self._plugins().problems.values())

    def forget_plugins(self) -> None:
        """Make the next lookup search for plugins again, as is needed after `sys.path` has changed."""
        self._loaded = None

    def _plugins(self) -> _Plugins:
        if self._loaded is None:
            self._loaded = _load_plugins(self.built_in)
        return self._loaded


def _load_plugins(built_in: Mapping[str, Framework]) -> _Plugins:
    from importlib.metadata import entry_points

    plugins, entries = _Plugins(), sorted(entry_points(group=ENTRY_POINT_GROUP), key=_distribution)
    for entry in entries:
        rivals = [each for each in entries if each.name == entry.name and each is not entry]
        try:
            if entry.name in built_in or rivals:
                owner = "a built-in framework" if entry.name in built_in else _distribution(rivals[0])
                raise ValueError(f"{owner} has the same name")
            framework = entry.load()
            _check(framework, entry.name)
            _check_formats(framework, [*built_in.values(), *plugins.frameworks.values()])
        # A plugin is someone else's code, and no mistake in it may stop the other frameworks.
        except (Exception, SystemExit) as error:
            cause = str(error) if type(error) is ValueError else f"{type(error).__name__}: {error}"
            problem = (
                f"the framework '{entry.name}' of the plugin {_distribution(entry)} can't be used: {cause}"
            )
            plugins.problems[entry.name] = problem
            LOG.warning("%s", problem)
        else:
            plugins.frameworks[entry.name] = framework
            LOG.info("loaded the framework %s from the plugin %s", entry.name, _distribution(entry))
    return plugins


def _distribution(entry: EntryPoint) -> str:
    return f"{entry.dist.name} {entry.dist.version}" if entry.dist else entry.value


def _check(framework: object, name: str) -> None:
    """Raise ValueError for a mistake in a description that would otherwise show only during a run."""
    if not isinstance(framework, Framework):
        raise ValueError(f"its entry point gives a {type(framework).__name__}, not a Framework")
    if framework.name != name or name != name.lower():
        raise ValueError(f"its entry point and its Framework ('{framework.name}') need one lower-case name")
    if "cpu" not in framework.devices:
        raise ValueError("it has no device named cpu, on which the smoke test runs")
    if "." not in framework.adapter:
        raise ValueError(f"its adapter '{framework.adapter}' is not a module inside a package")
    if framework.converter:
        adapter_file(framework.converter)
    smoke = framework.smoke_model
    for path in (framework.folder / REPRO_TEMPLATE, smoke.model, smoke.inputs, smoke.expected):
        if not path.is_file():
            raise ValueError(f"the file {path} is missing")


def _check_formats(framework: Framework, others: Iterable[Framework]) -> None:
    """Raise ValueError if a format has the name or a suffix of a different format that is already known."""
    for other in others:
        for ours in framework.formats:
            for theirs in other.formats:
                if ours != theirs and (ours.name == theirs.name or {*ours.suffixes} & {*theirs.suffixes}):
                    raise ValueError(
                        f"its format '{ours.name}' has the name or a suffix of {other.name}'s '{theirs.name}'"
                    )
