"""Phrases that many messages share."""

from collections.abc import Iterable


def suggest(word: str, choices: Iterable[str]) -> str:
    """Advice for a misspelt word: the closest choice, or else all the choices."""
    import difflib  # imported late, for a quicker start

    known = sorted(choices)
    close = difflib.get_close_matches(word.lower(), known, n=1) or difflib.get_close_matches(word, known, n=1)
    if close:
        return f'did you mean "{close[0]}"?'
    return f"choose from {', '.join(known)}" if known else "there is none to choose from"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def duration(seconds: float) -> str:
    """In its two largest units, such as `45s` or `3h05m`."""
    minutes, rest = divmod(int(seconds), 60)
    hours, days = minutes // 60, minutes // 1440
    if days:
        return f"{days}d{hours % 24:02}h"
    if hours:
        return f"{hours}h{minutes % 60:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"
