"""The `logferry` command."""

import click

from logferry.cli.common import Commands
from logferry.cli.dead_letters import dead_letters
from logferry.cli.preview import preview
from logferry.cli.run import check, run


@click.group(
    cls=Commands,
    commands=[run, check, preview, dead_letters],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="logferry")
def main() -> None:
    """Ship logs, and lose none."""
