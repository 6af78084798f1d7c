"""The `dcv` command, with one file for each of its subcommands."""

from typing import Any

import click

import dcv
from dcv.cli.terminal import exit_statuses


class _App(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        with exit_statuses():
            return super().invoke(ctx)


@click.group(
    cls=_App,
    commands=[],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(dcv.__version__, prog_name="dcv")
def app() -> None:
    """Compare, tune and bootstrap models on a table, and get a report."""
