"""The `dcv` command, with one file for each of its subcommands."""

from typing import Any

import click

import dcv
from dcv.cli.bootstrap import bootstrap
from dcv.cli.certificates import certificates
from dcv.cli.doctor import doctor
from dcv.cli.evaluate import evaluate
from dcv.cli.report import report
from dcv.cli.run import run
from dcv.cli.search import search
from dcv.cli.terminal import exit_statuses


class _App(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        with exit_statuses():
            return super().invoke(ctx)


@click.group(
    cls=_App,
    commands=[evaluate, search, bootstrap, run, report, doctor, certificates],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(dcv.__version__, prog_name="dcv")
def app() -> None:
    """Compare, tune and bootstrap models on a table, and get a report.

    \b
    Examples:
      dcv evaluate houses.csv --target price
      dcv search houses.csv --target price --model ridge --param alpha=0.1,1,10
      dcv bootstrap houses.csv --target price --model ridge --level 0.9
      dcv run study.toml --dry-run

    The summary goes to standard output, and all else to standard error. Running a command again
    resumes it. Exit status: 0 done, 1 the run failed, 2 bad usage or input, 130 interrupted.
    """
