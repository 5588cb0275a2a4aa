"""From the command line to a plan, and back to the arguments that would make it again."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import click

from harness.cli import options
from harness.cli.progress import warn
from harness.cli.sources import open_source
from harness.domain.packages import Indexes
from harness.domain.plan import Plan, shown_address
from harness.domain.results import RunHeader
from harness.envs.cache import Cache
from harness.envs.catalog import Catalog
from harness.envs.index_settings import user_indexes
from harness.errors import BadInput
from harness.matrix.bare_model import ModelOptions
from harness.matrix.document import Document
from harness.matrix.planning import make_plan

if TYPE_CHECKING:
    from harness.matrix.series import Series

FLAGS = {"shapes": "shape", "frameworks": "framework", "versions": "version", "devices": "device"}


@dataclass(frozen=True)
class Planned:
    plan: Plan
    document: Document
    cache: Cache
    catalog: Catalog
    indexes: Indexes
    isolation: str | None
    timeout: float | None
    arguments: list[str]

    def series(self, only: list[str]) -> Series:
        from harness.matrix.series import SeriesOptions, choose_series

        series = choose_series(
            self.document, self.indexes, self.catalog, SeriesOptions(only, isolation=self.isolation)
        )
        return replace(series, plan=series.plan.with_timeout(self.timeout))


def replanned(header: RunHeader) -> Planned:
    """As a stored run was planned. Raises BadInput if its files have gone."""
    parser = options.planning(click.argument("source")(click.command()(lambda **_: None)))
    try:
        given = parser.make_context("run", list(header.arguments or [header.source])).params
    except click.ClickException as error:
        raise BadInput(error.format_message(), "This run's arguments can't be read.") from None
    del given["jobs"]
    return plan_from(**given)


def plan_from(
    source: str, only: Sequence[str], timeout: float | None, isolation: str | None, **model_options: Any
) -> Planned:
    cache, indexes, model = Cache(), user_indexes(), ModelOptions(**model_options)
    catalog = Catalog(cache.listings, warn)
    document = open_source(source, model, cache, indexes, catalog)
    plan = make_plan(document, indexes, catalog, only, isolation).with_timeout(timeout)
    for warning in plan.warnings:
        warn(warning)
    given = {**vars(model), "timeout": timeout, "isolation": isolation}
    given |= {key: given[key] and os.path.abspath(given[key]) for key in ("inputs", "expected")}
    arguments = [shown_address(source) if "://" in source else os.path.abspath(source)]
    for key, values in given.items():
        for value in values if isinstance(values, (list, tuple)) else [values]:
            arguments += [] if value is None else [f"--{FLAGS.get(key, key)}", str(value)]
    return Planned(plan, document, cache, catalog, indexes, isolation, timeout, arguments)
