"""`dcv doctor`."""

import click

from dcv.cli.terminal import FAILED


@click.command()
@click.option("--scheduler", metavar="ADDRESS", help="The cluster. Without it, this machine.")
@click.option(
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
