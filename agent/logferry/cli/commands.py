"""The `logferry` command's subcommands."""

import importlib
from typing import Any

import click

from logferry.cli.reporting import reporting_errors

_MODULES = {
    "init": "init",
    "run": "run",
    "check": "run",
    "reload": "run",
    "preview": "preview",
    "test": "cases",
    "graph": "graph",
    "plugins": "plugins",
    "schema": "plugins",
    "ui": "ui",
    "top": "top",
    "tap": "tap",
    "spool": "spool",
    "dead-letters": "dead_letters",
}


class _Commands(click.Group):
    """Imports only the command that is called."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        module = importlib.import_module(f"logferry.cli.{_MODULES[cmd_name]}")
        command: click.Command = getattr(module, cmd_name.replace("-", "_"))
        return command

    def invoke(self, ctx: click.Context) -> Any:
        with reporting_errors():
            return super().invoke(ctx)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="logferry")
def commands() -> None:
    """Ship logs, and lose none. CONFIG is a TOML file, or a folder of them."""
