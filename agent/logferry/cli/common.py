"""What the commands share: finding a config, and its agent."""

import os
from pathlib import Path

import click

from logferry.config import load_state_dir

DEFAULT_CONFIGS = (Path("logferry.toml"), Path("/etc/logferry"))

CONFIG = click.Path(path_type=Path, readable=False)
config_argument = click.argument("config", type=CONFIG)


def default_config() -> Path | None:
    return next(filter(os.path.exists, DEFAULT_CONFIGS), None)


def state_dir_of_agent(config: Path | None) -> Path:
    """Find a running agent's state folder. Without a config, look in the default locations."""
    config = config or default_config()
    if config is None:
        raise click.UsageError("name the CONFIG that the agent runs")
    return load_state_dir(config)
