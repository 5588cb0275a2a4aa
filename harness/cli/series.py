"""What `bisect` and `diagnose` share: picking one series, and setting up to run it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from harness.cli import options
from harness.cli.fleet import lab_maker
from harness.errors import Location, placing

if TYPE_CHECKING:
    from harness.investigate.bench import Bench


def series_options(command: options.Command) -> options.Command:
    return options.stacked(
        command,
        click.argument("source", default="matrix.yaml"),
        click.option("--framework", metavar="NAME", help="Needed where several match."),
        click.option("--device", metavar="NAME", help="Needed where several match. For a model: cpu."),
        options.only,
        click.option("--config", metavar="KEY=VALUE", multiple=True, help="Set a config key."),
        click.option("--pre", is_flag=True, help="Take pre-releases and nightly builds too."),
        click.option("--index-url", metavar="URL", help="The index to take releases from."),
        click.option(
            "--extra-index-url", metavar="URL", multiple=True, help="Another, such as a nightly one."
        ),
        click.option("--find-links", metavar="DIR", multiple=True, help="A folder or page of wheels."),
        options.case_options,
        options.running,
        options.output_format,
        options.results,
    )


def split_versions(only: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """The versions that `--only` gives, and its other selectors: a series is not confined to its block's."""
    from harness.matrix.bare_model import split_commas

    typed = [each.removeprefix("version=") for each in only if each.startswith("version=")]
    return split_commas(typed), [each for each in only if not each.startswith("version=")]


@contextmanager
def bench_for(
    source: str,
    framework: str | None,
    device: str | None,
    only: list[str],
    config: tuple[str, ...],
    pre: bool,
    index_url: str | None,
    extra_index_url: tuple[str, ...],
    find_links: tuple[str, ...],
    jobs: int | None,
    timeout: float | None,
    isolation: str | None,
    results: Path,
    fleet: tuple[str, ...] | None = None,
    **case_options: Any,
) -> Iterator[Bench]:
    from dataclasses import replace

    from harness import versions
    from harness.cli.progress import showing_progress, warn
    from harness.cli.sources import is_matrix, open_source
    from harness.domain.packages import Indexes
    from harness.envs.cache import Cache
    from harness.envs.catalog import Catalog
    from harness.envs.index_settings import user_indexes
    from harness.execution.local import open_lab
    from harness.investigate.bench import open_bench
    from harness.matrix.bare_model import ModelOptions
    from harness.matrix.series import SeriesOptions, choose_series

    cache, indexes = Cache(), user_indexes()
    catalog = Catalog(cache.listings, warn)
    asked = Indexes(
        index_url and _index(index_url, "--index-url"),
        tuple(_index(each, "--extra-index-url") for each in extra_index_url),
        tuple(_index(each, "--find-links") for each in find_links),
    )
    model = ModelOptions(**case_options)
    if not is_matrix(source):
        frameworks = [framework] if framework else []
        model = replace(model, frameworks=frameworks, versions=[versions.LATEST], devices=["cpu"])
    document = open_source(source, model, cache, indexes, catalog)
    wanted = SeriesOptions(only, framework, device, config, isolation, pre, asked)
    series = choose_series(document, indexes, catalog, wanted)
    series = replace(series, plan=series.plan.with_timeout(timeout))
    with (
        showing_progress() as progress,
        open_lab(cache, progress, lab_maker(fleet)) as backend,
        open_bench(series, backend, results, progress, jobs) as bench,
    ):
        yield bench


def _index(typed: str, flag: str) -> str:
    from harness.matrix.blocks import index_source

    with placing(Location(flag)):
        return index_source(typed, flag, Path(typed).expanduser())
