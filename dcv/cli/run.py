"""`dcv run`."""

import sys
from pathlib import Path
from typing import Any

import click

from dcv.cli import flags
from dcv.cli.spec import RUNS, read_spec


@click.command()
@click.argument("study", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@flags.running
def run(study: Path, **rest: Any) -> None:
    """Run the study that a TOML file describes.

    Options overrule the file. Its paths and modules are found from its own folder.

    \b
    Examples:
      dcv run study.toml --dry-run
      dcv run study.toml --scheduler tcp://scheduler:8786
    \b
    A study file:
      metrics = ["mae"]
      [data]
      file = "houses.csv"
      target = "price"
      [models.ridge]
      space = { alpha = [0.1, 1, 10] }
    """
    spec = read_spec(study)
    spec.data.file = str(study.parent / Path(spec.data.file).expanduser())
    spec.out = str(study.parent / Path(spec.out).expanduser() if spec.out else RUNS / study.stem)
    sys.path.append(str(study.parent.absolute()))
    flags.start(rest, spec)
