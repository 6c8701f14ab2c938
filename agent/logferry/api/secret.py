"""Secrets: where they come from, and keeping them out of messages."""

from __future__ import annotations

import functools
import logging
import re
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import quote, unquote, unquote_plus

LONGEST_FILE = 1 << 20
REREAD_INTERVAL = 0.2
# Hiding a shorter text would garble messages. A header, or a part of a URL, may well be no secret.
SHORTEST_HIDDEN, SHORTEST_HIDDEN_IN_DOUBT = 4, 8
SHORTEST_HIDDEN_WITHIN_A_WORD = 12
_URL = re.compile(r"\w+://(?:(?P<user>[^/@]*)@)?[^/?]*(?P<rest>.*)", re.DOTALL)
_hidden: set[str] = set()


class SecretFile:
    """Raises OSError or ValueError."""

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
                text = file.read(LONGEST_FILE + 1)
        except UnicodeDecodeError:
            raise ValueError("it is not UTF-8; save it as UTF-8") from None
        if not text.strip() or len(text) > LONGEST_FILE:
            raise ValueError("it is over 1 MiB" if text.strip() else "it is empty")
        hide(text)
        return text.strip("\n")


class Secret:
    """Text that no message may show. Call `reveal` each time it is needed."""

    def __init__(self, value: str | Sequence[str | SecretFile], *, in_doubt: bool = False) -> None:
        self._parts = [value] if isinstance(value, str) else list(value)
        self.has_files = any(isinstance(part, SecretFile) for part in self._parts)
        hide(self.reveal(), in_doubt=in_doubt)

    def reveal(self) -> str:
        return "".join([part if isinstance(part, str) else part.text for part in self._parts])

    def reread(self) -> None:
        """Read again the files that it came from."""
        for part in self._parts:
            if isinstance(part, SecretFile):
                part.reread()

    def __repr__(self) -> str:
        return "<secret>"


def hide(secret: str, *, in_doubt: bool = False) -> None:
    """From now on `redact` blanks it out. Of a URL, the host and port stay visible."""
    secret, shortest = secret.strip(), SHORTEST_HIDDEN_IN_DOUBT if in_doubt else SHORTEST_HIDDEN
    if url := _URL.fullmatch(secret):
        user, _, password = (url["user"] or "").partition(":")
        _hidden.update(part for part in [password or user] if len(part) >= SHORTEST_HIDDEN)
        values = [pair.partition("=")[2] for pair in url["rest"].partition("?")[2].split("&")]
        _hidden.update(part for part in [url["rest"], *values] if len(part) >= SHORTEST_HIDDEN_WITHIN_A_WORD)
    else:
        _hidden.update(part for part in [secret, *secret.split()[-1:]] if len(part) >= shortest)


def redact(text: str, also: Iterable[str] = ()) -> str:
    """Blank out the config's secrets, and these, in the spellings that servers and libraries quote."""
    secrets = dict.fromkeys(_hidden.copy(), False) | dict.fromkeys(also, True)
    spellings = {
        spelling: anywhere or len(spelling) >= SHORTEST_HIDDEN_WITHIN_A_WORD
        for secret, anywhere in sorted(secrets.items(), key=lambda pair: pair[1])
        for plain in (secret, unquote(secret), unquote_plus(secret))
        for spelling in _spellings(plain)
    }
    for spelling in sorted(spellings, key=len, reverse=True):
        if len(spelling) >= SHORTEST_HIDDEN and spelling in text:
            pattern = re.escape(spelling)
            text = re.sub(pattern if spellings[spelling] else rf"(?<!\w){pattern}(?!\w)", "***", text)
    return text


@functools.lru_cache(1024)
def _spellings(plain: str) -> tuple[str, ...]:
    import html  # only a message needs them
    import json

    in_json, encoded = json.dumps(plain)[1:-1], plain.encode(errors="surrogateescape")
    quoted = quote(encoded, ""), html.escape(plain), in_json, in_json.replace("/", "\\/")
    return plain, repr(plain)[1:-1], *quoted
