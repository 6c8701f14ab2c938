"""Option values that are secret, and the files that they are read from."""

from __future__ import annotations

import logging
import time
from collections.abc import Sequence
from pathlib import Path

from logferry.messages.redaction import hide

MAX_FILE_SIZE = 1 << 20
REREAD_INTERVAL = 0.2


class SecretFile:
    """A file that holds a secret. The constructor reads it, and raises OSError or ValueError."""

    def __init__(self, path: Path) -> None:
        self.path, self._read_at = path, 0.0
        self.text = self._read()

    def reread(self) -> None:
        if time.monotonic() - self._read_at >= REREAD_INTERVAL:
            self._read_at = time.monotonic()
            try:
                self.text = self._read()
            except (OSError, ValueError) as error:
                cause = getattr(error, "strerror", None) or error
                logging.getLogger("logferry").warning(
                    "cannot read %s again: %s; its old text stays", self.path, cause
                )

    def _read(self) -> str:
        try:
            with self.path.open(encoding="utf-8-sig") as file:
                text = file.read(MAX_FILE_SIZE + 1)
        except UnicodeDecodeError:
            raise ValueError("it is not UTF-8; save it as UTF-8") from None
        if not text.strip() or len(text) > MAX_FILE_SIZE:
            raise ValueError("it is over 1 MiB" if text.strip() else "it is empty")
        hide(text)
        return text.strip("\n")


class Secret:
    """Text that no message may show. Call `reveal` at each use, since a secret from a file may change."""

    def __init__(self, value: str | Sequence[str | SecretFile], *, maybe_public: bool = False) -> None:
        self._parts = [value] if isinstance(value, str) else list(value)
        self.has_files = any(isinstance(part, SecretFile) for part in self._parts)
        hide(self.reveal(), maybe_public=maybe_public)

    def reveal(self) -> str:
        return "".join([part if isinstance(part, str) else part.text for part in self._parts])

    def reread(self) -> None:
        """Read again the files that it came from."""
        for part in self._parts:
            if isinstance(part, SecretFile):
                part.reread()

    def __repr__(self) -> str:
        return "<secret>"
