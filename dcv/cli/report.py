"""`dcv report`."""

from pathlib import Path

import click

import dcv
from dcv.cli import flags
from dcv.cli.startup import importing


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--study", type=int, metavar="N", help="From 0, the oldest. [default: the latest]")
@flags.output
def report(folder: Path, study: int | None, levels: tuple[float, ...], form: str) -> None:
    """Show a run folder's summary, and write its report.

    The run may be finished, interrupted or still going. Nothing is fitted.

    \b
    Examples:
      dcv report dcv-runs/houses-price-evaluate
      dcv report dcv-runs/houses-price-bootstrap --level 0.99 --format json
    """
    with importing():
        from dcv.cli.output import deliver

    deliver(dcv.load(folder, study), folder, levels, form)
