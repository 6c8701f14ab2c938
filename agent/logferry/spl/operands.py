"""Reads what follows a command's name: flags, fields and patterns."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

from logferry.messages.phrases import suggest
from logferry.spl.compiler import ExpressionCompiler

T = TypeVar("T")


class Field(NamedTuple):
    name: str
    at: int


class Operands:
    def __init__(self, compiler: ExpressionCompiler) -> None:
        self.compiler, self.scanner = compiler, compiler.scanner

    @property
    def at_end(self) -> bool:
        return self.scanner.at_end or self.scanner.sees("[|;]")

    def flags(self, *switches: str, **defaults: str) -> Mapping[str, str]:
        """Read a command's flags. A switch is non-empty if given; the other flags take `=value`."""
        scanner, flags = self.scanner, {**dict.fromkeys(switches, ""), **defaults}
        while True:
            at, written = scanner.at, scanner.take(r"-[a-z][a-z-]*")
            if written is None:
                return flags
            name = written[1:].lower()
            if name not in flags:
                raise scanner.error(
                    f'no flag "{written}"; {suggest(written, (f"-{flag}" for flag in flags))}', at
                )
            if name not in switches:
                scanner.expect("=")
            flags[name] = (
                name if name in switches else scanner.take(r"\w+") or self.text(f"a value for {written}")
            )

    def text(self, what: str) -> str:
        text = self.scanner.any_quoted()
        if text is None:
            raise self.scanner.expected(f"{what}, in quotes")
        return text

    def compiled(self, what: str, compile_text: Callable[[str], T]) -> T:
        with self.blaming(self.scanner.at):
            return compile_text(self.text(what))

    @contextmanager
    def blaming(self, at: int) -> Iterator[None]:
        """Turn a ValueError in the block into a mistake at this position in the program."""
        try:
            yield
        except ValueError as error:
            raise self.scanner.error(str(error), at) from None

    def field(self, pattern: str) -> Field:
        at = self.scanner.at
        name = self.scanner.take(pattern) or self.scanner.any_quoted()
        if name is None:
            raise self.scanner.expected("a field's name")
        return Field(name, at)

    def list_of(self, item: Callable[[], T]) -> list[T]:
        items = [item()]
        while self.scanner.symbol(","):
            items.append(item())
        return items

    def distinct(self, fields: list[Field]) -> list[str]:
        seen = set()
        for name, at in fields:
            if name in seen:
                self.scanner.report(f'"{name}" is named twice', at)
            seen.add(name)
        return [name for name, _ in fields]


def unescape_characters(flag: str) -> str:
    r"""Flags that name characters take \t and \x09, though text has no escapes."""
    return re.sub(
        r"\\(?:x([0-9a-fA-F]{2})|([tnr]))",
        lambda found: chr(int(found[1], 16)) if found[1] else {"t": "\t", "n": "\n", "r": "\r"}[found[2]],
        flag,
    )
