"""The config file as text: reading it, its variables, and where in it a mistake lies."""

import os
import re
from pathlib import Path
from typing import Any

import tomli

from logferry.options import Problem

_VARIABLE = re.compile(r"\$\$\{|\$\{(?:([A-Za-z_]\w*)\})?")
_HEADER = re.compile(r"\s*\[([\w.\"' -]+)\]\s*(?:#.*)?$")
_KEY = re.compile(r"\s*([\w.\"' -]+?)\s*=")


class ConfigError(Exception):
    def __init__(self, lines: list[str]) -> None:
        super().__init__("\n".join(lines))
        self.lines = lines


class FromVariable(str):
    """Text that a variable filled in, and which may therefore stand for a number or a boolean."""


class Unusable:
    """Stands for a value whose mistake has been reported."""


class Document:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.folder = Path(os.path.abspath(path)).parent
        self.problems: list[Problem] = []
        try:
            self._text = path.read_text(encoding="utf-8-sig")
            self.table: dict[str, Any] = tomli.loads(self._text)
        except OSError as error:
            raise ConfigError([f"{path}: {error.strerror}"]) from None
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise ConfigError([f"{path}:{line}: this is not UTF-8; save the file as UTF-8"]) from None
        except tomli.TOMLDecodeError as error:
            raise ConfigError([f"{path}:{error.lineno}:{error.colno}: {self._explain(error)}"]) from None
        except RecursionError as error:
            raise ConfigError([f"{path}: {error}"]) from None

    def report(self, place: str, message: str) -> None:
        self.problems.append(Problem(place, message))

    def expand(self, value: Any, place: str) -> Any:
        """The value with its variables replaced."""
        if isinstance(value, dict):
            return {key: self.expand(item, f"{place}.{key}") for key, item in value.items()}
        if isinstance(value, list):
            return [self.expand(item, place) for item in value]
        if not isinstance(value, str):
            return value
        before = len(self.problems)
        if "\b" in value:
            self.report(
                place,
                r"\b between double quotes is a backspace, not a word boundary; "
                r"use single quotes ('\b'), or write \\b",
            )
        expanded, count = _VARIABLE.subn(lambda found: self._variable(found, place), value)
        if len(self.problems) > before:
            return Unusable()
        return FromVariable(expanded) if count else value

    def raise_problems(self) -> None:
        if not self.problems:
            return
        lines = self._lines_of_places()
        located = []
        for place, message, excerpt in dict.fromkeys(self.problems):
            known = place
            while known and known not in lines:
                known = known.rpartition(".")[0]
            where = f"{self.path}:{lines[known]}" if known else str(self.path)
            text = [": ".join(filter(None, [where, place, message])), *(f"    {line}" for line in excerpt)]
            located.append((lines.get(known, 0), text))
        raise ConfigError([line for _, text in sorted(located, key=lambda pair: pair[0]) for line in text])

    def _variable(self, found: re.Match[str], place: str) -> str:
        name = found[1]
        if found[0] == "$${":
            return "${"
        if name is None:
            self.report(place, "a variable is written ${NAME}; for a literal ${, write $${")
        elif name not in os.environ:
            self.report(place, f"the variable {name} is not set; set it, or write $${{ for a literal ${{")
        return os.environ.get(name or "", "")

    def _explain(self, error: tomli.TOMLDecodeError) -> str:
        line = self._text.split("\n")[error.lineno - 1]
        if error.msg.startswith("Illegal character '\\n'") or error.msg.startswith('Expected "'):
            return "a quote on this line is never closed"
        if error.msg.startswith("Unescaped") or "hex value" in error.msg:
            return f"{error.msg}; put text with backslashes in single quotes, like '\\d+'"
        if re.search("[\u201c\u201d\u2018\u2019]", line):
            return f"{error.msg}; this line has curly quotes, and TOML needs straight ones"
        if re.search("[\u00a0\u200b\ufeff]", line):
            return f"{error.msg}; this line has a no-break or invisible space, so type it again"
        if error.msg == "Invalid value":
            return f'{error.msg}; text goes in quotes, like "this", and booleans are true and false'
        return error.msg

    def _lines_of_places(self) -> dict[str, int]:
        """The TOML parser keeps no positions, so find headers and keys by their looks."""
        lines: dict[str, int] = {}
        table = ""
        for number, line in enumerate(self._text.split("\n"), 1):
            if found := _HEADER.match(line):
                place = table = found[1]
            elif found := _KEY.match(line):
                place = f"{table}.{found[1]}".lstrip(".")
            else:
                continue
            lines.setdefault(re.sub("[\"' ]", "", place), number)
        return lines
