"""`bisect` and `diagnose`: questions about one series of a source."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal

from harness import versions
from harness.api.arguments import (
    Isolation,
    Jobs,
    Names,
    Pairs,
    Seconds,
    StrPath,
    Tolerance,
    as_config,
    as_list,
    as_selectors,
    checks_arguments,
)
from harness.api.backends import BackendOptions
from harness.api.sources import Source, is_matrix, model_options
from harness.domain.investigation import Bisection, Diagnosis
from harness.domain.packages import Indexes
from harness.errors import BadInput, Location, placing
from harness.investigate.bisection import bisect_releases
from harness.investigate.investigation import Investigation, open_investigation
from harness.investigate.latency_bisection import bisect_speed
from harness.investigate.releases import ReleaseList
from harness.matrix.bare_model import ModelOptions, split_commas
from harness.matrix.blocks import index_source
from harness.matrix.series import SeriesOptions, only_version

Step = Literal["releases", "workarounds", "reduction"]


@checks_arguments
def bisect(
    source: StrPath = "matrix.yaml",
    *,
    good: str | None = None,
    bad: str | None = None,
    all: bool = False,
    within: Names | None = None,
    version: Names | None = None,
    latency: bool = False,
    time_budget: Seconds | None = None,
    framework: str | None = None,
    device: str | None = None,
    config: Pairs | None = None,
    only: Pairs | None = None,
    pre: bool = False,
    index_url: StrPath | None = None,
    extra_index_url: StrPath | Sequence[StrPath] | None = None,
    find_links: StrPath | Sequence[StrPath] | None = None,
    inputs: StrPath | None = None,
    expected: StrPath | None = None,
    shape: Pairs | None = None,
    seed: int | str | None = None,
    rtol: Tolerance | None = None,
    atol: Tolerance | None = None,
    jobs: Jobs | None = None,
    timeout: Seconds | None = None,
    isolation: Isolation | None = None,
    results: StrPath = "results",
    scheduler: str | None = None,
    tls_ca_file: StrPath | None = None,
    tls_cert: StrPath | None = None,
    tls_key: StrPath | None = None,
) -> Bisection:
    """Find the releases at which a model broke or was fixed, or, with `latency`, changed speed.

    The keywords are the options of `infermatrix bisect`. `version` is another name for `within`.
    """
    backend = BackendOptions(scheduler, tls_ca_file, tls_cert, tls_key)
    selected_versions, selectors = _split_versions(only)
    series = _series_options(
        selectors, framework, device, config, pre, index_url, extra_index_url, find_links
    )
    opened = _open(
        source, model_options(inputs, expected, shape, seed, rtol, atol), series, isolation, timeout
    )
    with _investigating(opened, series, backend, results, jobs) as investigation:
        chosen = investigation.series
        if chosen.holds_one_release:
            hint = "Put {version} in its `image` or `interpreter`, or pick a block that installs wheels."
            raise BadInput(f"the block '{chosen.block.label}' holds just one release", hint)
        releases = ReleaseList(chosen, investigation.backend.engine)
        good = releases.find(good, "--good") if good else None
        bad = releases.find(bad, "--bad") if bad else None
        if good is not None and good == bad:
            raise BadInput(f"{good} is given as both good and bad", "Leave out --good.", Location("--good"))
        investigation.session.references.trusted = chosen.cell(good) if good else None
        ranges = [*as_list(within), *as_list(version), *selected_versions]
        entries = releases.entries([end for end in (good, bad) if end], ranges)
        if latency:
            return bisect_speed(investigation, entries, good, bad, all, time_budget)
        return bisect_releases(investigation, chosen, entries, good, bad, all)


@checks_arguments
def diagnose(
    source: StrPath = "matrix.yaml",
    *,
    version: str | None = None,
    out: StrPath = "reproducer",
    budget: Seconds = 300.0,
    skip: Step | Sequence[Step] | None = None,
    within: Names | None = None,
    framework: str | None = None,
    device: str | None = None,
    config: Pairs | None = None,
    only: Pairs | None = None,
    pre: bool = False,
    index_url: StrPath | None = None,
    extra_index_url: StrPath | Sequence[StrPath] | None = None,
    find_links: StrPath | Sequence[StrPath] | None = None,
    inputs: StrPath | None = None,
    expected: StrPath | None = None,
    shape: Pairs | None = None,
    seed: int | str | None = None,
    rtol: Tolerance | None = None,
    atol: Tolerance | None = None,
    jobs: Jobs | None = None,
    timeout: Seconds | None = None,
    isolation: Isolation | None = None,
    results: StrPath = "results",
) -> Diagnosis:
    """Find the affected releases, a workaround and the faulty nodes, and write a reproducer to `out`.

    The keywords are the options of `infermatrix diagnose`.
    """
    # Reduction needs the whole onnx package, which `bisect` should not wait for.
    from harness.investigate.diagnosis import Request, diagnose_cell
    from harness.reproducer.folder import check_destination

    selected_versions, selectors = _split_versions(only)
    typed = list(dict.fromkeys([*as_list(version or None), *selected_versions]))
    if len(typed) > 1:
        raise BadInput("several releases are given", "Name the one that fails.", Location("--version"))
    series = _series_options(
        selectors, framework, device, config, pre, index_url, extra_index_url, find_links
    )
    opened = _open(
        source, model_options(inputs, expected, shape, seed, rtol, atol), series, isolation, timeout
    )
    with _investigating(opened, series, BackendOptions(), results, jobs) as investigation:
        check_destination(Path(out), investigation.user_files)
        failing = typed[0] if typed else only_version(investigation.series)
        entries = None
        if not investigation.series.holds_one_release:
            releases = ReleaseList(investigation.series, investigation.backend.engine)
            failing = releases.find(failing, "--version")
            entries = releases.entries([failing], as_list(within))
        return diagnose_cell(investigation, Request(failing, entries, Path(out), budget, as_list(skip)))


def _split_versions(only: Pairs | None) -> tuple[list[str], list[str]]:
    """Separate the versions in `only` from its other selectors. A search may leave its block's versions."""
    selectors = as_selectors(only)
    typed = [each.removeprefix("version=") for each in selectors if each.startswith("version=")]
    return split_commas(typed), [each for each in selectors if not each.startswith("version=")]


def _series_options(
    only: Sequence[str],
    framework: str | None,
    device: str | None,
    config: Pairs | None,
    pre: bool,
    index_url: StrPath | None,
    extra_index_url: StrPath | Sequence[StrPath] | None,
    find_links: StrPath | Sequence[StrPath] | None,
) -> SeriesOptions:
    indexes = Indexes(
        next(iter(_indexes(index_url or None, "--index-url")), None),
        _indexes(extra_index_url, "--extra-index-url"),
        _indexes(find_links, "--find-links"),
    )
    return SeriesOptions(only, framework, device, as_config(config), pre=pre, indexes=indexes)


def _indexes(given: StrPath | Sequence[StrPath] | None, option: str) -> tuple[str, ...]:
    with placing(Location(option)):
        return tuple(index_source(each, option, Path(each).expanduser()) for each in as_list(given))


def _open(
    source: StrPath, model: ModelOptions, series: SeriesOptions, isolation: str | None, timeout: float | None
) -> Source:
    """Open a source. A bare model gets a matrix of one cell, whose release and device the search replaces."""
    if not is_matrix(os.fspath(source)):
        frameworks = as_list(series.framework or None)
        model = replace(model, frameworks=frameworks, versions=[versions.LATEST], devices=["cpu"])
    return Source(source, model, isolation, timeout)


@contextmanager
def _investigating(
    source: Source,
    options: SeriesOptions,
    backend_options: BackendOptions,
    results: StrPath,
    jobs: int | None,
) -> Iterator[Investigation]:
    series = source.series(options.only, options)
    with (
        backend_options.open(source.cache) as backend,
        open_investigation(series, backend, Path(results), jobs) as investigation,
    ):
        yield investigation
