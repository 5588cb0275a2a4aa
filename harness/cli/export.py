from __future__ import annotations

from pathlib import Path

import click

from harness.cli import options
from harness.cli.archive_limits import archive_limits


@click.command(short_help="Pack a stored run into one archive.")
@click.argument("run", required=False)
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Default: the run's name and .tar.gz, in the current folder.",
)
@options.results
@archive_limits
def export(run: str | None, out: Path | None, results: Path, max_mib: int, max_entries: int) -> int:
    """Pack RUN (default: the newest), with its logs, tensors and pictures, and print the archive's path."""
    from harness.cli.progress import warn
    from harness.store.archive import SUFFIX, Limits, write_archive
    from harness.store.opening import opened_run

    if out is not None and not out.name:
        raise click.BadParameter("give a file's name", param_hint="--out")
    with opened_run(run, results, Limits(max_mib, max_entries), warn) as source:
        out = out or Path(source.name + SUFFIX)
        write_archive(source, out)
    click.echo(out.resolve())
    return 0
