"""`logferry dead-letters`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from logferry.api.errors import Fatal
from logferry.api.timestamps import format_timestamp
from logferry.cli.common import config_argument
from logferry.cli.exit_codes import FAILED
from logferry.cli.running import load, run_until_stopped
from logferry.cli.stored import ListByDefault, database_of, names_in
from logferry.config import Document, load_state_dir
from logferry.config.document import SECTIONS
from logferry.engine import Agent
from logferry.messages.log import printable
from logferry.messages.phrases import counted, suggest
from logferry.state import DeadLetters, StateLocked
from logferry.state.folder import Folder
from logferry.state.inspection import origin_of
from logferry_native.events.batch import Batch


@click.group("dead-letters", cls=ListByDefault)
def dead_letters() -> None:
    """List, show, replay or purge the events that failed for good. The agent may be running."""


def _selecting(command: Callable[..., None]) -> Any:
    """Add the arguments that select dead letters to a command."""
    command = click.option("--component", metavar="NAME", help="Only those of this transform or sink.")(
        command
    )
    return config_argument(click.argument("ids", nargs=-1, type=int)(command))


@contextmanager
def _chosen(
    config: Path, ids: tuple[int, ...], component: str | None
) -> Iterator[tuple[DeadLetters, list[int]]]:
    """Open the dead letters table, and yield it with the selected ids."""
    with database_of(config) as connection:
        table = DeadLetters(connection)
        found = table.ids(component)
        if component is not None and not found:
            known = table.components() | names_in(config, *SECTIONS)
            if component not in known:
                message = f'there is no component "{component}"; {suggest(component, known)}'
                raise click.BadParameter(printable(message), param_hint="--component")
        if missing := set(ids).difference(found):
            raise click.BadParameter(f"there is no dead letter {min(missing)}", param_hint="IDS")
        yield table, sorted(set(ids)) or found


def _is_running(config: Path) -> bool:
    try:
        Folder(load_state_dir(config)).close()
    except StateLocked:
        return True
    return False


@dead_letters.command("list")
@_selecting
def list_dead_letters(config: Path, ids: tuple[int, ...], component: str | None) -> None:
    """Print a line for each: id, time, component, origin and reason."""
    with _chosen(config, ids, component) as (table, chosen):
        for dead_letter in table.read(chosen):
            columns = [
                str(dead_letter.id),
                format_timestamp(dead_letter.failed_at),
                dead_letter.component,
                origin_of(dead_letter.event),
            ]
            reason = f"(to be replayed) {dead_letter.reason}" if dead_letter.replay else dead_letter.reason
            click.echo(printable("  ".join([*columns, reason])))
    if not chosen:
        click.echo("no dead letters", err=True)


@dead_letters.command()
@_selecting
def show(config: Path, ids: tuple[int, ...], component: str | None) -> None:
    """Print each as a line of JSON, with its event."""
    with _chosen(config, ids, component) as (table, chosen):
        for dead_letter in table.read(chosen):
            record = {
                "id": dead_letter.id,
                "failed_at": format_timestamp(dead_letter.failed_at),
                "component": dead_letter.component,
                "origin": origin_of(dead_letter.event),
                "reason": dead_letter.reason,
                "event": next(iter(dead_letter.event), None),
            }
            click.echo(Batch([record]).to_ndjson(), nl=False)


@dead_letters.command()
@_selecting
def replay(config: Path, ids: tuple[int, ...], component: str | None) -> None:
    """Give them (by default, all) back to the components that failed on them.

    A running agent does the work. If there is none, this command does, and reads no source.
    """
    with _chosen(config, ids, component) as (table, chosen):
        agent = None if _is_running(config) else Agent(load(config), once=True, with_sources=False)
        if agent is None:
            tables = Document.read(config).table
            known = {name for section in SECTIONS for name in tables.get(section, ())}
            if gone := {dead_letter.component for dead_letter in table.read(chosen)} - known:
                raise Fatal(
                    f'"{min(gone)}" is not in the config; bring it back, or choose others with --component'
                )
        table.mark_for_replay(chosen)
    count = counted(len(chosen), "dead letter")
    if agent is None:
        click.echo(f"the running agent will replay {count}")
        return
    if chosen and not run_until_stopped(agent).ok:
        sys.exit(FAILED)
    with _chosen(config, (), None) as (_, left):
        if kept := set(chosen).intersection(left):
            raise Fatal(f"{len(kept)} of {count} could not be replayed")
    click.echo(f"replayed {count}")


@dead_letters.command()
@_selecting
@click.option("--all", "everything", is_flag=True, help="Delete all of them.")
def purge(config: Path, ids: tuple[int, ...], component: str | None, everything: bool) -> None:
    """Delete them for good."""
    if not (ids or component or everything):
        raise click.UsageError("say which to delete: IDS, --component NAME or --all")
    with _chosen(config, ids, component) as (table, chosen):
        table.purge(chosen)
    click.echo(f"purged {counted(len(chosen), 'dead letter')}")
