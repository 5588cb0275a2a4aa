from __future__ import annotations

import json

import click


@click.command()
def schema() -> None:
    """Print the JSON Schema of a matrix file."""
    from harness.matrix.schema import json_schema

    click.echo(json.dumps(json_schema(), indent=1))
