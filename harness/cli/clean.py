from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import click

from harness.errors import Unavailable

if TYPE_CHECKING:
    from harness.envs.docker.engine import Engine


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
    """One that is in use does not keep the others."""
    removals: list[Callable[[], None]] = [partial(engine.remove_image, tag) for tag in images]
    faults = []
    for step in (engine.remove_abandoned_containers, *removals, engine.remove_unnamed_images):
        try:
            step()
        except Unavailable as error:
            faults.append(error.cause)
    return faults
