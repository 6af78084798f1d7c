"""The `dcv` command and its subcommands. Heavy libraries are imported only once one runs."""

import shlex
import sys
from pathlib import Path
from typing import Any

import click
from click import option

import dcv
from dcv.cli import flags
from dcv.cli.spec import RUNS, Data, DesignSection, Model, Spec, read_spec
from dcv.cli.terminal import BAD_INPUT, FAILED, INTERRUPTED, say, stop
from dcv.core.errors import StoreError

_detach = option(
    "--detach", metavar="NAME", help="Leave the study to the cluster, for `dcv fetch NAME`."
)
_scheduler = option("--scheduler", metavar="ADDRESS", help="The cluster that has the study.")


class _App(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """Run a subcommand, and give each kind of error one line and its exit status."""
        try:
            return super().invoke(ctx)
        except (click.exceptions.NoArgsIsHelpError, click.exceptions.Exit, click.Abort):
            raise
        except click.UsageError as error:
            stop(f"Error: {error.format_message()}", BAD_INPUT)
        except KeyboardInterrupt:
            stop("Interrupted.", INTERRUPTED)
        except BrokenPipeError:  # click ends quietly, as `dcv ... | head` expects
            raise
        except (ValueError, TypeError, ImportError, FileNotFoundError, StoreError) as error:
            stop(f"Error: {error}", BAD_INPUT)
        except (RuntimeError, OSError, MemoryError) as error:
            stop(f"Error: {str(error) or 'Out of memory.'}", FAILED)


@click.group(
    cls=_App, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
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


@app.command()
@flags.table
@flags.models
@flags.folds
@flags.running
@_detach
@flags.reading
def evaluate(file: str, target: str, models: tuple[str, ...], **rest: Any) -> None:
    """Compare models by cross-validation.

    FILE is CSV or other text, Excel, Parquet (or a folder of it), ARFF, SPSS, Stata or SAS.

    \b
    Examples:
      dcv evaluate houses.csv --target price
      dcv evaluate visits.xlsx --target sick --groups patient --metric roc_auc
      dcv evaluate sales.csv --target units --time day --model ridge --model boosting
    """
    _start(Spec(data=Data(file=file, target=target), models=_named(models)), rest)


@app.command()
@flags.table
@flags.searching
@flags.folds
@flags.running
@_detach
@flags.reading
def search(file: str, target: str, model: Any, params: Any, **rest: Any) -> None:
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
    if (size := rest["test_size"]) and size.is_integer() and size >= 1:  # a number of rows
        rest["test_size"] = int(size)
    _start(Spec(data=Data(file=file, target=target), models={model[0]: Model(space=space)}), rest)


@app.command()
@flags.table
@flags.models
@flags.resampling
@flags.running
@_detach
@flags.reading
def bootstrap(file: str, target: str, models: tuple[str, ...], **rest: Any) -> None:
    """Refit on resamples, and score on the rows left out.

    \b
    Examples:
      dcv bootstrap houses.csv --target price --model ridge --metric mae
      dcv bootstrap houses.csv --target price --replicates 200 --level 0.9 --level 0.99
    """
    data = Data(file=file, target=target)
    _start(Spec(data=data, models=_named(models), design=DesignSection(kind="bootstrap")), rest)


@app.command()
@click.argument("study", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@flags.running
@_detach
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
    _start(spec, rest)


@app.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@option("--study", type=int, metavar="N", help="From 0, the oldest. [default: the latest]")
@option(
    "--metric",
    "metrics",
    multiple=True,
    metavar="NAME",
    help="Score the kept predictions by this instead; repeatable.",
)
@flags.output
def report(
    folder: Path, study: int | None, metrics: tuple[str, ...], levels: tuple[float, ...], form: str
) -> None:
    """Show a run folder's summary, and write its report.

    The run may be finished, interrupted or still going. Nothing is fitted.

    \b
    Examples:
      dcv report dcv-runs/houses-price-evaluate
      dcv report dcv-runs/houses-price-bootstrap --level 0.99 --format json
    """
    from dcv.cli.output import deliver

    results, names = dcv.load(folder, study), [name.lower() for name in metrics]
    deliver(results.score(names) if names else results, folder, levels, form)


@app.command()
@click.argument("name", required=False)
@_scheduler
@option("--format", "form", type=click.Choice(["table", "csv", "json"]), default="table")
def status(name: str | None, scheduler: str | None, form: str) -> None:
    """Show how a cluster's detached studies stand, or one of them.

    \b
    Examples:
      dcv evaluate houses.csv --target price --scheduler tls://head:8786 --detach monday
      dcv status --scheduler tls://head:8786
    """
    from dcv.cli import detached_commands, run_command

    with run_command.on_cluster(scheduler):
        detached_commands.status(name, form)


@app.command()
@click.argument("name")
@_scheduler
@option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="The run folder. [default: that of the study, or else in ./dcv-runs]",
)
@option("--wait/--no-wait", default=True, help="--no-wait gives the trials so far.")
@flags.output
def fetch(
    name: str,
    scheduler: str | None,
    out: Path | None,
    wait: bool,
    levels: tuple[float, ...],
    form: str,
) -> None:
    """Wait for a detached study, show its summary, and write its report.

    \b
    Examples:
      dcv fetch monday --scheduler tls://head:8786
    """
    from dcv.cli import detached_commands, run_command

    with run_command.on_cluster(scheduler):
        detached_commands.fetch(name, out and out.expanduser(), wait, levels, form)


@app.command()
@click.argument("name")
@_scheduler
@option("--remove", is_flag=True, help="Also delete its results from the cluster.")
def cancel(name: str, scheduler: str | None, remove: bool) -> None:
    """Stop a detached study, and keep the trials that have finished.

    \b
    Examples:
      dcv cancel monday --scheduler tls://head:8786
    """
    from dcv.cli import detached_commands, run_command

    with run_command.on_cluster(scheduler):
        detached_commands.cancel(name, remove)


@app.command()
@option("--scheduler", metavar="ADDRESS", help="The cluster. Without it, this machine.")
@option(
    "--wait",
    type=click.FloatRange(min=0, min_open=True),
    default=60,
    show_default=True,
    metavar="SECONDS",
    help="How long to wait for a first worker, and for a small study.",
)
def doctor(scheduler: str | None, wait: float) -> None:
    """Check a cluster before a long run."""
    from dcv.doctor import examine

    checks = examine(scheduler, wait=wait)
    for check in checks:
        verdict = click.style("ok  ", fg="green") if check.ok else click.style("FAIL", fg="red")
        click.echo(f"{verdict}  {check.name:<11} {check.detail}")
        if check.fix:
            click.echo(f"{'':<6}{'to fix':<11} {check.fix}")
    if not all(check.ok for check in checks):
        raise click.exceptions.Exit(FAILED)


@app.command()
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


def _named(models: tuple[str, ...]) -> dict[str, Model]:
    return {name: Model() for name in models}


def _start(spec: Spec, options: dict[str, Any]) -> None:
    """Run a study, after setting each option that was given under the key of the same name."""
    from dcv.cli.run_command import run_command

    given = {name: value for name, value in options.items() if value not in (None, ())}
    for name in ("groups", "time", "header"):
        if given.get(f"no_{name}"):
            if name in given:
                raise click.UsageError(f"Pass --{name} or --no-{name}, not both.")
            given[name] = False
    given["drop"] = (*spec.data.drop, *options["drop"])
    # --test-size is the search's, so that comes before the design.
    for section in (spec, spec.data, spec.data.read, spec.cluster, spec.search, spec.design):
        for name in given.keys() & section.__struct_fields__:
            value = given.pop(name)
            setattr(section, name, list(value) if isinstance(value, tuple) else value)
    run_command(spec, options["form"], options["dry_run"], options["detach"])
