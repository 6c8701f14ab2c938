"""`logferry test`."""

import sys
from pathlib import Path

import click

from logferry.cli.common import CONFIG, config_argument
from logferry.cli.exit_codes import FAILED
from logferry.cli.running import load
from logferry.config.document import CASES_SUFFIX
from logferry.engine.dry_run.cases import files_beside, read_cases, run_case
from logferry.messages.log import printable


@click.command()
@config_argument
@click.argument("files", nargs=-1, type=CONFIG)
def test(config: Path, files: tuple[Path, ...]) -> None:
    """Run cases through the transforms, sending nothing and saving nothing.

    Without FILES, the cases of NAME.toml are in NAME.test.toml, and those of a folder in its *.test.toml.
    """
    if config.name.endswith(CASES_SUFFIX):
        raise click.UsageError("CONFIG comes first, and then any FILES of cases")
    graph, paths = load(config, needs_secrets=False).graph, files or files_beside(config)
    if not paths:
        usual = config / f"NAME{CASES_SUFFIX}" if config.is_dir() else config.with_suffix(CASES_SUFFIX)
        raise click.UsageError(printable(f"there are no cases; write them in {usual}, or name their FILES"))
    cases, failed = [case for path in paths for case in read_cases(path, graph)], 0
    for case in cases:
        lines, counts = run_case(case, lambda: load(config, needs_secrets=False))
        if lines:
            failed += 1
        mark = click.style("FAIL", fg="red", bold=True) if lines else click.style("ok  ", fg="green")
        click.echo("\n".join([f"{mark}  {printable(case.name)}", *(printable(f"      {x}") for x in lines)]))
        for count in counts:
            click.secho(printable(f"      {count}"), fg="yellow")
    click.echo(f"{len(cases) - failed} passed, {failed} failed")
    if failed:
        sys.exit(FAILED)
