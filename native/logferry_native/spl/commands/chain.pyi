from collections.abc import Iterable
from typing import TypeGuard, final

from logferry_native.events.batch import Batch
from logferry_native.spl.commands.base import Command

def can_chain(operation: object) -> TypeGuard[Command]:
    """Whether it is a command that makes at most one event of each, and adds no keys once it is bound."""

@final
class Chain(Command):
    """Gives what the commands would give one after another."""

    def __new__(cls, commands: Iterable[Command]) -> Chain: ...
    def run(self, batch: Batch) -> tuple[Batch, dict[int, str], int]: ...
