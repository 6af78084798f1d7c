"""`dcv evaluate`."""

from typing import Any

import click

from dcv.cli import flags
from dcv.cli.spec import Design


@click.command()
@flags.table
@flags.models
@flags.folds
@flags.running
@flags.reading
def evaluate(models: tuple[str, ...], folds: int | None, repeats: int | None, **rest: Any) -> None:
    """Compare models by cross-validation.

    FILE is CSV, TSV, compressed CSV, Excel or Parquet, or a folder of Parquet files.

    \b
    Examples:
      dcv evaluate houses.csv --target price
      dcv evaluate visits.xlsx --target sick --groups patient --metric roc_auc
      dcv evaluate sales.csv --target units --time day --model ridge --model boosting
    """
    flags.start(rest, models=flags.named(models), design=Design(folds=folds, repeats=repeats))
