from __future__ import annotations

import click


@click.command(short_help="Empty the cache.")
@click.option("--dry-run", is_flag=True, help="Say what is there, and remove nothing.")
def clean(dry_run: bool) -> int:
    """Remove the cached environments, wheels, models and references, and the images built for them.

    Results, and images that were pulled or are yours, are never touched.
    """
    from harness.envs.cache import Cache, disk_usage
    from harness.envs.docker.engine import Engine
    from harness.errors import Unavailable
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
    try:
        if not dry_run:
            engine.remove_abandoned_containers()
            for tag in images:
                engine.remove_image(tag)
    except Unavailable as error:
        click.echo(f"error: {error.cause}", err=True)
        return 1
    click.echo(f"{verb} {counted(len(images), 'image')} from the container engine")
    return 0
