"""The one SQLite database that holds positions, spools and dead letters."""

from logferry.state.dead_letters import DeadLetter, DeadLetters, StoredDeadLetter
from logferry.state.folder import StateLocked
from logferry.state.store import Changes, State, WriteFailed

__all__ = ["Changes", "DeadLetter", "DeadLetters", "State", "StateLocked", "StoredDeadLetter", "WriteFailed"]
