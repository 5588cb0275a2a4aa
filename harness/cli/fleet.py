"""`--scheduler`, for the verbs that can run on a fleet."""

from __future__ import annotations

from functools import partial, wraps
from typing import TYPE_CHECKING, Any, cast

import click

from harness.cli.options import Command, stacked

if TYPE_CHECKING:
    from harness.execution.local import LabMaker

PEM = click.Path(exists=True, dir_okay=False)


def fleet_options(command: Command) -> Command:
    """The command gets them as one argument, `fleet`, for `lab_maker`."""

    @wraps(command)
    def gathering(
        scheduler: str | None,
        tls_ca_file: str | None,
        tls_cert: str | None,
        tls_key: str | None,
        **others: Any,
    ) -> Any:
        if not scheduler and (tls_ca_file or tls_cert or tls_key):
            raise click.UsageError("The TLS options are for --scheduler.")
        return command(fleet=scheduler and (scheduler, tls_ca_file, tls_cert, tls_key), **others)

    return stacked(
        cast(Command, gathering),
        click.option(
            "--scheduler", metavar="ADDRESS", help="Run the cells on this Dask scheduler's workers."
        ),
        click.option("--tls-ca-file", type=PEM, metavar="FILE", help="For tls://: the authority to trust."),
        click.option("--tls-cert", type=PEM, metavar="FILE", help="For tls://: this client's certificate."),
        click.option("--tls-key", type=PEM, metavar="FILE", help="For tls://: this client's key."),
    )


def lab_maker(fleet: tuple[str, ...] | None) -> LabMaker:
    if not fleet:
        from harness.execution.local import Backend

        return Backend
    from harness.execution.dask.backend import DaskBackend
    from harness.execution.dask.connection import Address

    return partial(DaskBackend, Address(*fleet))
