"""The options at the top of a config."""

from pathlib import Path
from typing import Annotated

from logferry.api.cores import DEFAULT_LIMIT
from logferry.api.option_types import Address, Size
from logferry.api.options import Option, Options


class Metrics(Options):
    listen: Annotated[Address, Option("Where to serve `/metrics`, `/health` and `/live`.")] = Address(
        "127.0.0.1:9598"
    )


class Settings(Options):
    """The options at the top of a config, before its first table."""

    state_dir: Annotated[
        Path | None,
        Option(
            "Where positions, spools and dead letters are kept. By default `$STATE_DIRECTORY`, "
            "else a folder for this config under `$XDG_STATE_HOME/logferry`."
        ),
    ] = None
    dead_letters_size: Annotated[
        Size, Option("Disk space for dead letters. When it is full, reading waits.", min=1)
    ] = Size("1GiB")
    max_cores: Annotated[
        int,
        Option(
            "The most cores that share a transform's or gzip's work under a backlog. The CPU affinity and "
            "a container's CPU limit may allow fewer.",
            min=1,
        ),
    ] = DEFAULT_LIMIT
    metrics: Annotated[Metrics | None, Option("Serve Prometheus metrics and a health check.")] = None
