"""Decides what a secret is, and keeps secrets out of messages."""

import functools
import re
from collections.abc import Iterable
from urllib.parse import quote, unquote, unquote_plus

# Hiding a shorter text would garble messages. A header, or a part of a URL, may well be no secret.
SHORTEST_HIDDEN, SHORTEST_HIDDEN_IN_DOUBT = 4, 8
SHORTEST_HIDDEN_WITHIN_A_WORD = 12
_URL = re.compile(r"\w+://(?:(?P<user>[^/@]*)@)?[^/?]*(?P<rest>.*)", re.DOTALL)
_hidden: set[str] = set()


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
