from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

import click

from harness.cli import options
from harness.errors import BadInput, Location

SCHEMA_FILE = "matrix.schema.json"


@click.command(short_help="Write a matrix file for a model.")
@click.argument("model")
@click.option(
    "--out", type=click.Path(dir_okay=False, path_type=Path), default="matrix.yaml", show_default=True
)
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
@options.model_options
def init(model: str, out: Path, force: bool, **model_options: Any) -> None:
    """Write a matrix file for MODEL, with the JSON Schema for editors beside it."""
    from harness.cases.generate import dynamic_shapes
    from harness.cases.inspection import inspect_cases
    from harness.cli.progress import warn
    from harness.cli.sources import open_bare_model
    from harness.envs.cache import Cache
    from harness.envs.catalog import Catalog
    from harness.envs.index_settings import user_indexes
    from harness.files import write_atomically
    from harness.matrix.bare_model import ModelOptions
    from harness.matrix.planning import make_plan
    from harness.matrix.schema import json_schema
    from harness.matrix.starter import starter_matrix

    if os.path.lexists(out) and not force:
        raise BadInput(
            "this file exists", "Name another with --out, or replace it with --force.", Location(str(out))
        )
    cache, indexes = Cache(), user_indexes()
    catalog = Catalog(cache.listings, warn)
    document, opened = open_bare_model(model, ModelOptions(**model_options), cache, indexes, catalog)
    plan = make_plan(document, indexes, catalog)
    inspect_cases(plan, cache.scratch, cache.listings, warn)
    (spec,) = plan.cases.values()
    shapes = dynamic_shapes(opened, spec.shapes) if spec.inputs is None else {}
    write_atomically(out, starter_matrix(document.data, opened, shapes, out.absolute().parent, SCHEMA_FILE))
    write_atomically(out.with_name(SCHEMA_FILE), json.dumps(json_schema(), indent=1) + "\n")
    click.echo(f"Wrote {out}, and {SCHEMA_FILE} for your editor. Run it with: infermatrix run {out}")
