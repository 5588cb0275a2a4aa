"""The commands that set things up and tidy them: `init`, `schema`, `doctor` and `clean`."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from harness.cli import options
from harness.cli.progress import warn
from harness.errors import BadInput, Location, Unavailable

if TYPE_CHECKING:
    from harness.envs.docker.engine import Engine

SCHEMA_FILE = "matrix.schema.json"


@click.command(short_help="Write a matrix file for a model.")
@click.argument("model")
@click.option("--out", type=options.FILE, default="matrix.yaml", show_default=True, help="Write this file.")
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
@options.bare_model
def init(model: str, out: Path, force: bool, **bare_model: Any) -> None:
    """Write a matrix file for MODEL, with the JSON Schema for editors beside it."""
    from harness.api.sources import Source, model_options
    from harness.cases.generate import dynamic_shapes
    from harness.cases.inspection import inspect_cases
    from harness.files import write_atomically
    from harness.matrix.schema import json_schema
    from harness.matrix.starter import starter_matrix

    if os.path.lexists(out) and not force:
        hint = "Name another with --out, or replace it with --force."
        raise BadInput("this file exists", hint, Location(str(out)))
    source = Source(model, model_options(**bare_model), must_be_model=True)
    plan = source.plan()
    inspect_cases(plan, source.cache.scratch, source.cache.listings, warn)
    (spec,) = plan.cases.values()
    assert source.model is not None
    shapes = dynamic_shapes(source.model, spec.shapes) if spec.inputs is None else {}
    folder, reference = out.absolute().parent, plan.reference_cells.get(spec.name)
    text = starter_matrix(source.document.data, source.model, shapes, folder, SCHEMA_FILE, reference)
    write_atomically(out, text)
    write_atomically(out.with_name(SCHEMA_FILE), json.dumps(json_schema(), indent=1) + "\n")
    click.echo(f"Wrote {out}, and {SCHEMA_FILE} for your editor. Run it with: infermatrix run {out}")


@click.command()
def schema() -> None:
    """Print the JSON Schema of a matrix file."""
    from harness.matrix.schema import json_schema

    click.echo(json.dumps(json_schema(), indent=1))


@click.command(short_help="Say what this machine has, and what to install.")
@options.output_format
def doctor(output_format: str) -> None:
    """List this machine's devices, container engine and Pythons, and say how to get those that it lacks."""
    from dataclasses import asdict

    from harness.envs.cache import Cache
    from harness.envs.doctor import check_up
    from harness.report.formats import render_checks

    click.echo(render_checks([asdict(check) for check in check_up(Cache())], output_format))


@click.command(short_help="Empty the cache.")
@click.option("--dry-run", is_flag=True, help="Say what is there, and remove nothing.")
def clean(dry_run: bool) -> int:
    """Remove the cached environments, wheels, models and references, and the images built for them.

    Results, and images that were pulled or are yours, are never touched.
    """
    from harness.envs.cache import Cache, disk_usage
    from harness.envs.docker.engine import Engine
    from harness.report.text import counted

    cache = Cache()
    environments = counted(len(list(cache.environments.glob("*"))), "environment")
    what = f"{environments} and other files, {disk_usage(cache.contents()) / 1e6:,.0f} MB, from {cache.root}"
    if not dry_run and not cache.clean():
        click.echo("A run is using the cache, so nothing was removed. Try again when it has ended.", err=True)
        return 1
    verb = "Would remove" if dry_run else "Removed"
    click.echo(f"{verb} {what}")
    engine = Engine(cache)
    try:
        images = engine.own_images()
    except Unavailable:
        return 0  # no engine, so no images
    faults = [] if dry_run else _remove(engine, images)
    click.echo(f"{verb} {counted(max(0, len(images) - len(faults)), 'image')} from the container engine")
    for fault in faults:
        click.echo(f"error: {fault}", err=True)
    return int(bool(faults))


def _remove(engine: Engine, images: list[str]) -> list[str]:
    """Remove our containers and images, and return the errors. One in use does not keep the others."""
    removals: list[Callable[[], None]] = [partial(engine.remove_image, tag) for tag in images]
    faults = []
    for step in (engine.remove_abandoned_containers, *removals, engine.remove_unnamed_images):
        try:
            step()
        except Unavailable as error:
            faults.append(error.cause)
    return faults
