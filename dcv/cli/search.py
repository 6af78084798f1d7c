"""`dcv search`."""

from typing import Any

import click

from dcv.cli import flags
from dcv.cli.spec import Design, Model, Search


@click.command()
@flags.table
@click.option("--model", required=True, multiple=True, metavar="NAME", help=flags.MODEL_HELP)
@click.option(
    "--param", "params", required=True, multiple=True, metavar="NAME=VALUES",
    help="A list (1,5,None), a range (1..50, log:0.01..100) or steps of one (log:0.01..100:9).",
)  # fmt: skip
@click.option(
    "--strategy",
    metavar="NAME",
    help="grid, random, halving, race or bayes. [default: grid, or random for a range]",
)
@click.option("--candidates", type=click.IntRange(1), metavar="N", help="How many to draw.")
@click.option("--test-size", type=float, metavar="SHARE", help="Set rows aside to test the winner.")
@flags.folds
@flags.running
@flags.reading
def search(
    model: tuple[str, ...],
    params: tuple[str, ...],
    strategy: str | None,
    candidates: int | None,
    test_size: float | None,
    folds: int | None,
    repeats: int | None,
    **rest: Any,
) -> None:
    """Tune one model.

    \b
    Examples:
      dcv search houses.csv --target price --model ridge --param alpha=0.1,1,10
      dcv search churn.csv --target left --model svm --strategy race --test-size 0.2 \\
          --param C=log:0.01..100 --param kernel=linear,rbf
    """
    if len(model) > 1:
        raise click.UsageError("search tunes one model. For several, use a study file.")
    space: dict[str, list[Any] | str] = {}
    for param in params:
        name, _, values = map(str.strip, param.partition("="))
        if not values or name in space:
            raise click.UsageError(f"Give each --param once, like alpha=0.1,1,10; got {param!r}.")
        space[name] = values
    if test_size is not None and test_size >= 1 and test_size.is_integer():
        test_size = int(test_size)
    flags.start(
        rest,
        models={model[0]: Model(space=space)},
        design=Design(folds=folds, repeats=repeats),
        search=Search(strategy=strategy, candidates=candidates, test_size=test_size),
    )
