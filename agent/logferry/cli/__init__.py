"""The `logferry` command."""

import gc
import sys
from pathlib import Path

from logferry.cli.reporting import reporting_errors


def main() -> None:
    gc.set_threshold(200_000)  # imports create no garbage, so collecting during them wastes time
    match sys.argv[1:]:
        case ["run", config] if not config.startswith("-"):
            _run_service(Path(config))
        case _:
            from logferry.cli.commands import commands

            commands(prog_name="logferry")


def _run_service(config: Path) -> None:
    """`logferry run CONFIG` has nothing to parse, so it need not keep click in memory for months."""
    try:
        with reporting_errors():
            from logferry.cli.running import run_agent

            run_agent(config)
    except KeyboardInterrupt:  # before the agent handles signals
        sys.exit("\nAborted!")
