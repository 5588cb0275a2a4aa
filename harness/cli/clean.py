from __future__ import annotations

import click


@click.command(short_help="Empty the cache.")
@click.option("--dry-run", is_flag=True, help="Say what is there, and remove nothing.")
def clean(dry_run: bool) -> int:
    """Remove the cached environments, wheels, models and references. Results are never touched."""
    from harness.envs.cache import Cache, disk_usage

    cache = Cache()
    environments = len(list(cache.environments.glob("*")))
    what = f"{environments} environments and their downloads, {disk_usage(cache.contents()) / 1e6:,.0f} MB"
    if dry_run:
        click.echo(f"Would remove {what}, from {cache.root}")
    elif cache.clean():
        click.echo(f"Removed {what}, from {cache.root}")
    else:
        click.echo("A run is using the cache, so nothing was removed. Try again when it has ended.", err=True)
        return 1
    return 0
