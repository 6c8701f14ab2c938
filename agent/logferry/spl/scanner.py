"""Reads the tokens of a program, and reports mistakes with their position."""

import re

from logferry.api.language import BadProgram, Dialect, Mistake

MAX_CHARACTERS = 100_000
_EXCERPT_WIDTH = 100
_SPACE = re.compile(r"(?:\s+|--[^\n]*|/\*.*?\*/)*", re.DOTALL)
_WORD = re.compile(r"@?[^\W\d]\w*")
_QUOTED = {"'": re.compile(r"'((?:[^']|'')*)'(?!')"), '"': re.compile(r'"((?:[^"]|"")*)"(?!")')}
_SPL2_TEXT = re.compile(r'"((?:[^"\\]|\\.)*)"', re.DOTALL)
_SPL2_ESCAPES = {'"': '"', "\\": "\\", "n": "\n", "t": "\t", "r": "\r"}


class Scanner:
    """A cursor over a program's text. `at` is always at the start of a token, or at the end."""

    def __init__(self, text: str, dialect: Dialect) -> None:
        self.text, self.dialect, self.at = text, dialect, 0
        self.text_quote, self.name_quote = "\"'" if dialect == "spl2" else "'\""
        self.mistakes: list[Mistake] = []
        if len(text) > MAX_CHARACTERS:
            raise BadProgram([Mistake(f"it is longer than {MAX_CHARACTERS:,} characters; split it up", ())])
        self._move_to(0)

    @property
    def at_end(self) -> bool:
        return self.at == len(self.text)

    def report(self, message: str, at: int) -> None:
        """Record a mistake without stopping the compilation."""
        start = self.text.rfind("\n", 0, at) + 1
        line = self.text[start:].partition("\n")[0].replace("\t", " ")
        shown = max(0, at - start - _EXCERPT_WIDTH // 2) if len(line) > _EXCERPT_WIDTH else 0
        excerpt = line[shown : shown + _EXCERPT_WIDTH], " " * (at - start - shown) + "^"
        self.mistakes.append(Mistake(f"line {self.text.count(chr(10), 0, at) + 1}: {message}", excerpt))

    def error(self, message: str, at: int | None = None) -> BadProgram:
        """Record a mistake, and return the exception that stops the compilation."""
        self.report(message, min(self.at, len(self.text.rstrip())) if at is None else at)
        return BadProgram(self.mistakes)

    def expected(self, what: str) -> BadProgram:
        if self.text.startswith("/*", self.at):
            return self.error("this comment is never closed; end it with */")
        if self.text[self.at : self.at + 1] in tuple("\u2018\u2019\u201c\u201d"):
            return self.error("this is a curly quote; type a straight one")
        return self.error(f"expected {what}")

    def sees(self, pattern: str) -> bool:
        return bool(re.compile(pattern, re.IGNORECASE).match(self.text, self.at))

    def take(self, pattern: str | re.Pattern[str]) -> str | None:
        compiled = re.compile(pattern, re.IGNORECASE) if isinstance(pattern, str) else pattern
        if found := compiled.match(self.text, self.at):
            self._move_to(found.end())
            return found[0]
        return None

    def keyword(self, word: str) -> bool:
        return self.take(rf"{word}\b") is not None

    def symbol(self, symbol: str) -> bool:
        return self.take(re.escape(symbol)) is not None

    def expect(self, token: str) -> None:
        if not (self.keyword(token) if token.isalpha() else self.symbol(token)):
            raise self.expected(token.upper() if token.isalpha() else f'"{token}"')

    def word(self) -> str | None:
        return self.take(_WORD)

    def quoted(self, quote: str) -> str | None:
        if not self.text.startswith(quote, self.at):
            return None
        has_escapes = self.dialect == "spl2" and quote == '"'
        written = self.take(_SPL2_TEXT if has_escapes else _QUOTED[quote])
        if written is None:
            raise self.error(f"this quote is never closed; end it with {quote}")
        if has_escapes:
            return re.sub(r"\\(.)", lambda escape: _SPL2_ESCAPES.get(escape[1], escape[0]), written[1:-1])
        return written[1:-1].replace(quote * 2, quote)

    def any_quoted(self) -> str | None:
        """Read text in either kind of quotes, where the grammar cannot confuse a name with a string."""
        return self.quoted(self.text[self.at]) if self.sees("['\"]") else None

    def _move_to(self, at: int) -> None:
        space = _SPACE.match(self.text, at)
        self.at = space.end() if space else at
