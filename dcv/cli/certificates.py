"""`dcv certificates`."""

import shlex

import click

from dcv.cli.terminal import BAD_INPUT, say, stop


@click.command()
@click.argument("folder", type=click.Path(), default="~/.dcv-tls")
def certificates(folder: str) -> None:
    """Make the keys that close a cluster to others.

    They last a year, and go in a new FOLDER, by default ~/.dcv-tls.
    """
    from dcv.doctor import make_certificates

    try:
        made = make_certificates(folder)
    except FileExistsError as error:
        stop(f"Error: {error}", BAD_INPUT)
    say("Whoever has this folder can run code on the cluster. Copy it to each host, and there:")
    click.echo(f"export DASK_CONFIG={shlex.quote(str(made))}")
