"""The releases that a series can be run on, oldest first."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from harness import versions
from harness.domain.investigation import ListedRelease
from harness.domain.packages import Release
from harness.domain.plan import NoEnvironment
from harness.domain.results import CellResult
from harness.envs.docker.engine import Engine
from harness.envs.docker.tags import local_versions, registry_versions
from harness.errors import BadInput, Location, Unavailable, placing
from harness.matrix.bare_model import split_commas
from harness.matrix.reading import typed_version
from harness.matrix.resolve import choose
from harness.matrix.series import Series


@dataclass(frozen=True)
class ReleaseEntry:
    """One release that a search may test."""

    version: str
    date: str | None = None
    is_wanted: bool = True
    """False for a release that `--within` leaves out. It is listed because it blurs a boundary."""

    def listed(self, result: CellResult | None, **fields: Any) -> ListedRelease:
        """Return the release's row in a bisection, given its result if it was tested."""
        if result is None:
            return ListedRelease(version=self.version, date=self.date)
        return ListedRelease(
            version=self.version, date=self.date, status=result.status, message=result.message, **fields
        )


class ReleaseList:
    """The releases of a series. The constructor raises Unavailable if no index can list them."""

    def __init__(self, series: Series, engine: Engine) -> None:
        self._series = series
        block = series.block
        try:
            self._published = series.source.releases(series.package, block.indexes)
        except Unavailable:
            if block.isolation.installs_wheels:
                raise
            self._published = []
        usual = choose(self._published, ">=0", block.framework.oldest, block.pre)
        self._usual = [release.version for release in usual]
        if not block.isolation.installs_wheels:
            self._usual = self._with_own_names(engine)

    def find(self, typed: str, flag: str) -> str:
        """Return the one release that the option `flag` names."""
        with placing(Location(flag)):
            typed = typed_version(typed)
            if versions.is_range(typed):
                raise BadInput(f"'{typed}' is not one release", "Give a release, such as 1.20.1, or latest.")
            if self._series.block.isolation.installs_wheels:
                cell = self._series.cell(typed)
                if isinstance(cell.environment, NoEnvironment):
                    raise Unavailable(cell.environment.reason)
                return cell.version or typed
        named = [each for each in self._usual if typed == versions.LATEST or versions.matches(typed, each)]
        return typed if typed in named or not named else named[-1]

    def entries(self, named: Sequence[str] = (), within: Sequence[str] = ()) -> list[ReleaseEntry]:
        """List the supported releases that are in any of the ranges `within`, and always those `named`."""
        with placing(Location("--within")):
            within = list(map(typed_version, split_commas(within)))
        within = [self._usual[-1] if each == versions.LATEST and self._usual else each for each in within]
        floor = min([self._series.block.framework.oldest, *named], key=versions.sort_key)
        listed = [
            version
            for version in self._usual
            if versions.matches(f">={floor}", version) or version in self._series.block.versions
        ]
        wanted = {v for v in listed if any(versions.matches(typed, v) for typed in within or [versions.ALL])}
        ordered = sorted({*wanted, *named}, key=versions.sort_key)
        if not ordered and within and self._usual:
            hint = f"The releases run from {self._usual[0]} to {self._usual[-1]}."
            raise BadInput(f"no release is in {', '.join(within)}", hint, Location("--within"))
        if not ordered:
            raise Unavailable(f"no index has a wheel of {self._series.package} for this platform")
        every = sorted({*listed, *named}, key=versions.sort_key)
        span = every[every.index(ordered[0]) : every.index(ordered[-1]) + 1]
        return [ReleaseEntry(version, self._date(version), version in ordered) for version in span]

    def _with_own_names(self, engine: Engine) -> list[str]:
        """List an image's tags. If they can't be listed, take the index's releases as the best guess."""
        block = self._series.block
        own = [typed for typed in block.versions if versions.parse(typed)]
        listed = None
        if block.isolation.image:
            listed = registry_versions(block.isolation.image)
            tags = [*(listed or ()), *local_versions(block.isolation.image, engine)]
            own += [tag for tag in tags if block.pre or not versions.sort_key(tag).is_prerelease]
        # `2.6` beside `2.6.2` is another name for one of them.
        own = [name for name in own if not any(other.startswith(f"{name}.") for other in own)]
        if not listed:
            # OpenCV's fourth number counts the builds of a wheel, and no tag or source archive has it.
            guesses = [".".join(each.split(".")[:3]) if _is_plain(each) else each for each in self._usual]
            own += [
                guess
                for guess in guesses
                if not any(versions.matches(name, guess) or versions.matches(guess, name) for name in own)
            ]
        return sorted(set(own), key=versions.sort_key)

    def _date(self, version: str) -> str | None:
        same = [release for release in self._published if release.version == version]
        alike: list[Release] = same or choose(self._published, version, "0", pre=True)
        uploads = [wheel.uploaded for release in alike for wheel in release.wheels if wheel.uploaded]
        return min(uploads).date().isoformat() if uploads else None


def _is_plain(version: str) -> bool:
    return version == versions.sort_key(version).base_version
