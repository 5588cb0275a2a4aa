"""From the command line to a plan, and back to the arguments that would make it again."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass

from harness.cli.progress import warn
from harness.cli.sources import open_source
from harness.domain.packages import Indexes
from harness.domain.plan import Plan, shown_address
from harness.envs.cache import Cache
from harness.envs.catalog import Catalog
from harness.envs.index_settings import user_indexes
from harness.matrix.bare_model import ModelOptions
from harness.matrix.document import Document
from harness.matrix.planning import make_plan

FLAGS = {"shapes": "shape", "frameworks": "framework", "versions": "version", "devices": "device"}


@dataclass(frozen=True)
class Planned:
    plan: Plan
    document: Document
    cache: Cache
    catalog: Catalog
    indexes: Indexes
    isolation: str | None
    arguments: list[str]


def plan_from(
    source: str, only: Sequence[str], timeout: float | None, isolation: str | None, model: ModelOptions
) -> Planned:
    cache, indexes = Cache(), user_indexes()
    catalog = Catalog(cache.listings, warn)
    document = open_source(source, model, cache, indexes, catalog)
    plan = make_plan(document, indexes, catalog, only, isolation)
    if timeout is not None:
        plan = plan.with_timeout(timeout)
    given = {**vars(model), "timeout": timeout, "isolation": isolation}
    given |= {key: given[key] and os.path.abspath(given[key]) for key in ("inputs", "expected")}
    arguments = [shown_address(source) if "://" in source else os.path.abspath(source)]
    for key, values in given.items():
        for value in values if isinstance(values, (list, tuple)) else [values]:
            arguments += [] if value is None else [f"--{FLAGS.get(key, key)}", str(value)]
    return Planned(plan, document, cache, catalog, indexes, isolation, arguments)
