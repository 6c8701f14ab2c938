"""What the commands that look into the state share."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import click

from logferry.api.errors import Fatal
from logferry.config import ConfigError, Document, load_state_dir
from logferry.state import schema
from logferry.state.recovery import is_damage
from logferry_native.events.batch import Batch


class ListByDefault(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args and args[0] not in self.commands and Path(args[0]).exists():
            args = ["list", *args]
        return super().parse_args(ctx, args)


@contextmanager
def database_of(config: Path) -> Iterator[sqlite3.Connection]:
    """Open the state's database without locking or migrating it, since the agent may be running."""
    path = load_state_dir(config) / schema.FILE_NAME
    try:
        if not path.stat().st_size:
            raise FileNotFoundError
        with closing(schema.connect(path)) as connection:
            yield connection
    except FileNotFoundError:
        raise Fatal(f"there is no {path}: this config has not run, or ran with another state_dir") from None
    except BrokenPipeError:
        raise
    except (OSError, sqlite3.Error) as error:
        advice = (
            "; the agent's next start recovers it"
            if isinstance(error, sqlite3.Error) and is_damage(error)
            else ""
        )
        raise Fatal(f"cannot use {path}: {error}{advice}") from None


def names_in(config: Path, *sections: str) -> set[str]:
    """The components that the config names. There are none if it cannot be read, or is a state folder."""
    with suppress(ConfigError):
        tables = [Document.read(config).table.get(section) for section in sections]
        return {name for table in tables if isinstance(table, dict) for name in table}
    return set()


def origin_of(events: Batch, index: int = 0) -> str:
    if not events:
        return "(damaged)"
    origin = events.origin(index)
    return f"{origin.name or 'event'}@{origin.offset}"
