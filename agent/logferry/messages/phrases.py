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
