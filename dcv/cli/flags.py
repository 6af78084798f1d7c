"""The options of the commands that run a study, each named as its key in a study file."""

import re
from collections.abc import Callable
from typing import Any

import click
from click import option

from dcv.cli.spec import BUILT_IN, typed_value

_MODEL_HELP = f"One of {', '.join(BUILT_IN)}; or package.module:object."

Decorator = Callable[[Any], Any]


def _together(*decorators: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _one_or_list(_context: Any, _option: Any, names: tuple[str, ...]) -> Any:
    return names[0] if len(names) == 1 else names


def _by_column(_context: Any, _option: Any, values: tuple[str, ...]) -> Any:
    """Sort values such as `age=-1` by their columns. Those for all columns come under ""."""
    given: dict[str, list[str]] = {}
    for each in values:
        name, value = re.findall(r"(?s)(?:([^=]*[^=<>!])=)?(.*)", each)[0]  # <=5 is a plain value
        given.setdefault(name, []).insert(0, value)  # so that the last one given wins
    return given or None


def _by_name(_context: Any, _option: Any, values: tuple[str, ...]) -> Any:
    pairs = [each.partition("=")[::2] for each in values]
    if not all(name and value for name, value in pairs):
        raise click.BadParameter("Write it as NAME=VALUE.")
    return {name.strip(): typed_value(value.strip()) for name, value in pairs} or None


def _block(_context: Any, _option: Any, text: str | None) -> Any:
    return text if text in (None, "auto") else click.IntRange(1)(text)


table = _together(
    click.argument("file"),
    option("--target", required=True, metavar="COL", help="The column to predict."),
)
models = option(
    "--model", "models", multiple=True, metavar="NAME",
    help=f"{_MODEL_HELP} Repeat it to compare. [default: dummy, a linear model and trees]",
)  # fmt: skip
folds = _together(
    option("--folds", type=click.IntRange(2), metavar="N", help="[default: 5]"),
    option("--repeats", type=click.IntRange(1), metavar="N", help="[default: 1]"),
)
searching = _together(
    option("--model", required=True, multiple=True, metavar="NAME", help=_MODEL_HELP),
    option("--param", "params", required=True, multiple=True, metavar="NAME=VALUES",
           help="A list (1,5,None), a range (1..50, log:0.01..100) or steps of one "
                "(log:0.01..100:9)."),
    option("--strategy", metavar="NAME",
           help="grid, random, halving, race, bayes or auto. "
                "[default: grid, or random for a range]"),
    option("--time-budget", metavar="TIME",
           help="End the search after so many seconds, or a duration such as 20min or 2h."),
    option("--candidates", type=click.IntRange(1), metavar="N", help="How many to draw."),
    option("--test-size", type=float, metavar="SHARE", help="Set rows aside to test the winner."),
)  # fmt: skip
resampling = _together(
    option("--replicates", type=click.IntRange(1), metavar="N", help="[default: 1000]"),
    option("--stratify", is_flag=True, help="Keep the size of each class."),
    option("--predicted", multiple=True, metavar="COL",
           help="Fit nothing, and resample the predictions in this column; repeatable."),
    option("--block", callback=_block, metavar="N",
           help="With --predicted: draw runs of so many rows, or auto. [default: auto in time]"),
    option("--estimate", "estimates", multiple=True, type=click.Choice(["632", "632+", "optimism"]),
           help="Add rows with this estimate to the summary; repeatable."),
)  # fmt: skip
output = _together(
    option("--level", "levels", type=click.FloatRange(0, 1, True, True), multiple=True,
           metavar="P", help="Of the intervals; repeatable. [default: 0.95]"),
    option("--format", "form", type=click.Choice(["table", "csv", "json"]), default="table",
           help="Of the summary on standard output."),
)  # fmt: skip
running = _together(
    option("--metric", "metrics", multiple=True, metavar="NAME",
           help="Such as mae, rmse, f1 or roc_auc; repeatable. [default: r2 or accuracy]"),
    option("--groups", multiple=True, callback=_one_or_list, metavar="COL",
           help="Keep rows with the same value together; repeat it for several columns."),
    option("--no-groups", is_flag=True, help="Ignore that a column looks like a repeated id."),
    option("--time", metavar="COL", help="Train on the past and test on what follows."),
    option("--no-time", is_flag=True, help="Ignore that the rows are sorted by date."),
    option("--weight", metavar="COL", help="Weight each row in fits and scores."),
    option("--drop", multiple=True, metavar="COL", help="Leave a column out; repeatable."),
    option("--keep", multiple=True, metavar="COL", help="Use a column that looks like an id."),
    option("--words", multiple=True, metavar="COL", help="Learn from the words of a column."),
    option("--event", metavar="COL",
           help="For survival models: whether the event came at the time in the target."),
    option("--task", type=click.Choice(["regression", "classification"]),
           help="[default: from the target]"),
    option("--positive", metavar="LABEL", help="Which of two classes is the positive one."),
    option("--early-stopping", type=click.IntRange(1), metavar="ROUNDS",
           help="Stop boosted models after so many rounds without gain on validation rows."),
    option("--fit-param", "fit_params", multiple=True, callback=_by_name, metavar="NAME=VALUE",
           help="Pass a value to fit, or a column as NAME=column:COL; repeatable."),
    option("--by", multiple=True, metavar="COL", help="Also score by its values; repeatable."),
    option("--importance", is_flag=True, default=None,
           help="Measure how much the models need each column."),
    option("--predictions", is_flag=True, default=None,
           help="Keep the held-out predictions, however many, for curves and new metrics."),
    option("--seed", type=click.IntRange(0, 2**32 - 1), metavar="N", help="[default: 0]"),
    option("--out", metavar="FOLDER", help="The run folder. [default: in ./dcv-runs]"),
    option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
    option("--jobs", type=int, metavar="N", help="Local workers; -1 is all cores."),
    option("--timeout", type=float, metavar="SECONDS", help="Stop a fit that takes longer."),
    option("--exact/--no-exact", default=None,
           help="--no-exact admits shortcuts to equivalent models, whose digits differ."),
    option("--partitioned/--in-memory", default=None,
           help="How to read Parquet. [default: partitioned if too large for memory]"),
    option("--epochs", type=click.IntRange(1), metavar="N",
           help="Stream partitions through models that have partial_fit."),
    option("--max-train-rows", type=click.IntRange(1), metavar="N",
           help="Train on a sample of the partitioned rows."),
    option("--dry-run", is_flag=True, help="Show the trials, the fits and an estimated time."),
    output,
)  # fmt: skip
reading = _together(
    option("--encoding", metavar="NAME", help="Of the file, such as shift_jis."),
    option("--separator", metavar="CHAR", help="Between the cells: a character, tab or space."),
    option("--quotes/--no-quotes", default=None, help="--no-quotes: they are plain characters."),
    option("--sheet", metavar="NAME", help="Of a workbook. [default: the largest]"),
    option("--header", type=click.IntRange(1), metavar="LINE", help="The line with the names."),
    option("--no-header", is_flag=True, help="Name the columns column_1, column_2 and so on."),
    option("--skip-line", "skip_lines", type=int, multiple=True, metavar="LINE",
           help="Leave a line out; repeatable."),
    option("--skip-uneven", is_flag=True, help="Leave out lines with too few or many cells."),
    option("--decimal", multiple=True, callback=_by_column, metavar="[COL=]MARK",
           help="The decimal mark, . or , where the cells leave it in doubt; repeatable."),
    option("--dates", multiple=True, callback=_by_column, metavar="[COL=]ORDER",
           help="The order in 01/02/03: dmy, mdy or ymd; repeatable."),
    option("--missing", multiple=True, callback=_by_column, metavar="[COL=]TEXT",
           help="Means a missing value, such as -999; repeatable."),
    option("--text", multiple=True, metavar="COL", help="Take as categories, just as written."),
)  # fmt: skip
