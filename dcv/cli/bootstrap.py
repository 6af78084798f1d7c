"""`dcv bootstrap`."""

from typing import Any

import click

from dcv.cli import flags
from dcv.cli.spec import Design


@click.command()
@flags.table
@flags.models
@click.option("--replicates", type=click.IntRange(1), metavar="N", help="[default: 1000]")
@click.option("--stratify", is_flag=True, help="Keep the size of each class.")
@click.option(
    "--estimate",
    "estimates",
    multiple=True,
    type=click.Choice(["632", "632+", "optimism"]),
    help="Add rows with this estimate to the summary; repeatable.",
)
@flags.running
@flags.reading
def bootstrap(
    models: tuple[str, ...], replicates: int | None, stratify: bool, estimates: Any, **rest: Any
) -> None:
    """Refit on resamples, and score on the rows left out.

    \b
    Examples:
      dcv bootstrap houses.csv --target price --model ridge --metric mae
      dcv bootstrap houses.csv --target price --replicates 200 --level 0.9 --level 0.99
    """
    design = Design(
        kind="bootstrap", replicates=replicates, stratify=stratify, estimates=list(estimates)
    )
    flags.start(rest, models=flags.named(models), design=design)
