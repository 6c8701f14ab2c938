"""Which paths the `paths`, `rotated` and `exclude` options mean."""

import fnmatch
import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from logferry_plugins.sources.file.names import sibling_of

ANY_FOLDERS = "**"
MAX_ALTERNATIVES, MAX_BRACES = 1024, 64
_BRACES = re.compile(r"\{([^{},]*,[^{}]*)\}")
Listing = Callable[[str], dict[str, os.DirEntry[str]]]


class Part:
    """One name of a glob."""

    def __init__(self, text: str, hides_dotfiles: bool) -> None:
        self.text = text
        self.is_literal = not glob.has_magic(text)
        hiding = r"(?!\.)" if hides_dotfiles and not text.startswith(".") else ""
        self.matches = re.compile(hiding + fnmatch.translate(text)).match


class Glob:
    def __init__(self, text: str, *, hides_dotfiles: bool = True) -> None:
        self.text = text
        names = text.strip("/").split("/")
        if names[-1] == ANY_FOLDERS:
            names.append("*")
        self._parts = [Part(name, hides_dotfiles) for name in names]
        self.name = self._parts[-1]

    def matches(self, path: str) -> bool:
        names = path.strip("/").split("/")
        return bool(self.name.matches(names[-1])) and _match(self._parts[:-1], names[:-1])

    def folders(self, listing: Listing, skip: Callable[[str], bool]) -> Iterator[str]:
        """The folders in which its files would lie, whether or not they exist."""
        return _walk("/", self._parts[:-1], listing, skip)


class Globs:
    def __init__(
        self,
        paths: Sequence[str],
        rotated: Sequence[str],
        exclude: Sequence[str],
        base: Path,
        state_dir: Path | None = None,
    ) -> None:
        self.wanted = [Glob(_absolute(text, base)) for text in expand_braces(paths)]
        self._alternatives = {
            _absolute(text, base): {_absolute(each, base) for each in expand_braces([text])} for text in paths
        }
        self.rotated = [Glob(_absolute(text, base)) for text in expand_braces(rotated)]
        unwanted = [
            _absolute(text, base) if "/" in text else f"/{ANY_FOLDERS}/{text}"
            for text in expand_braces(exclude)
        ]
        self._unwanted = [Glob(text, hides_dotfiles=False) for text in unwanted]
        self._state_dir = state_dir and os.path.normpath(state_dir)

    def unmatched(self, matched: set[str]) -> list[str]:
        """The entries of `paths` that have no files, given the texts of the wanted globs that have some."""
        return [text for text, alternatives in self._alternatives.items() if matched.isdisjoint(alternatives)]

    def excludes_itself(self, path: str) -> bool:
        """For a path whose folder is known not to be excluded."""
        return any(unwanted.matches(path) for unwanted in self._unwanted)

    def excludes(self, path: str) -> bool:
        folder = os.path.dirname(path)
        return self.excludes_itself(path) or (folder != path and self.excludes(folder))

    def is_own_state(self, folder: str, name: str) -> bool:
        """The state folder may hold logs too, so only what the agent keeps there counts."""
        if not self._state_dir or not f"{folder}/".startswith(f"{self._state_dir}/"):
            return False
        top = os.path.join(folder, name)[len(self._state_dir) + 1 :]
        return top.startswith(("state.db", "damaged-", "reserve", "lock", "deleted/", "first-saves/"))

    def covers(self, path: str) -> bool:
        return any(wanted.matches(path) for wanted in self.wanted) and not self.excludes(path)

    def may_read(self, path: str) -> bool:
        """As a watched file, as a sibling of one, or because `rotated` lists it."""
        folder, name = os.path.split(path)
        bases = [os.path.join(folder, base) for base in sibling_of(name)]
        is_listed = any(rotated.matches(path) for rotated in self.rotated)
        return not self.excludes(path) and (is_listed or any(map(self.covers, [path, *bases])))


def _absolute(text: str, base: Path) -> str:
    return os.path.normpath(os.path.join(glob.escape(str(base)), os.path.expanduser(text)))


def expand_braces(patterns: Iterable[str]) -> list[str]:
    """The distinct globs that the patterns stand for. Raises ValueError if one stands for too many."""
    return list(dict.fromkeys(text for pattern in patterns for text in _alternatives(pattern)))


def _alternatives(pattern: str) -> list[str]:
    texts = [pattern]
    for _ in range(MAX_BRACES + 1):
        expanded: dict[str, None] = {}
        for text in texts:
            found = _BRACES.search(text)
            for choice in found[1].split(",") if found else [""]:
                expanded[text[: found.start()] + choice + text[found.end() :] if found else text] = None
                if len(expanded) > MAX_ALTERNATIVES:
                    raise _too_many(pattern, f"stands for over {MAX_ALTERNATIVES:,} globs")
        if list(expanded) == texts:
            return texts
        texts = list(expanded)
    raise _too_many(pattern, f"has over {MAX_BRACES} pairs of braces")


def _too_many(pattern: str, fault: str) -> ValueError:
    shown = pattern if len(pattern) <= 60 else f"{pattern[:60]}..."
    return ValueError(f'"{shown}" {fault}; write *, ? or [0-9] in place of some braces')


def _match(parts: list[Part], names: list[str]) -> bool:
    """It tracks how many names the parts so far may have used, so that no way is tried twice."""
    used = {0}
    for part in parts:
        if part.text != ANY_FOLDERS:
            used = {count + 1 for count in used if count < len(names) and part.matches(names[count])}
        else:
            for count in range(min(used), len(names)):
                if count in used and part.matches(names[count]):
                    used.add(count + 1)
        if not used:
            return False
    return len(names) in used


def _walk(folder: str, parts: list[Part], listing: Listing, skip: Callable[[str], bool]) -> Iterator[str]:
    if skip(folder):
        return
    if not parts:
        yield folder
        return
    part, *rest = parts
    if part.is_literal:
        yield from _walk(os.path.join(folder, part.text), rest, listing, skip)
        return
    recursive = part.text == ANY_FOLDERS
    if recursive:
        yield from _walk(folder, rest, listing, skip)
    for name, entry in sorted(listing(folder).items()):
        # ** follows no link, since links can lead in circles.
        if part.matches(name) and (
            entry.is_dir(follow_symlinks=False) or (entry.is_symlink() and not recursive)
        ):
            yield from _walk(entry.path, parts if recursive else rest, listing, skip)
