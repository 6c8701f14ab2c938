"""What a file's name says: which log it may be a rotation of, and whose container wrote it."""

import functools
import os
import re
from collections.abc import Iterable, Mapping

MAX_CACHED_NAMES = 1024
ARCHIVE_SUFFIXES = (".gz", ".zst", ".zstd", ".xz", ".bz2")
UNSUPPORTED_SUFFIXES = (".lz4", ".zip", ".tgz", *(f".tar{suffix}" for suffix in ARCHIVE_SUFFIXES))
_DATE = r"(?:\d{6,}|\d{4}[-_.]\d\d(?:[-_.]\d\d)?|\d\d[-_.]\d\d[-_.]\d{4})(?:[-_.T]\d[\d:]*)*Z?"
_SIBLING = re.compile(rf"(.+?)(?:[-_.]{_DATE}|\.\d+|\.old)")
_DATE_WORD = "Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|Mon|Tue|Wed|Thu|Fri|Sat|Sun|AM|PM"
# A counter or a date, with the punctuation around it.
_STAMP = rf"[-_. ]?(?:(?:{_DATE_WORD})[-_.]?)?(?<!\d)\d(?:[-_.:+ T]?(?:\d|{_DATE_WORD}))*Z?[-_]?"
_STAMPS = re.compile(f"(?=({_STAMP}))")  # a lookahead, so that they may overlap
# svlogd, multilog and s6-log rotate `current` to a TAI64N time.
_SVLOGD = re.compile(r"@[0-9a-f]{24}\.[su]")
_DAY = re.compile(r"(?<!\d)20\d\d[-_.]?[01]\d[-_.]?[0-3]\d(?:[-_.T]?\d\d)*")
_NUMBER = re.compile(rf"(?P<long>[0-9a-f]{{16,}}|\d{{6,}})|\d+|{_DATE_WORD}")
# A pattern is a path with these in place of its numbers. Two sizes tell app-7.log from app-20260301.log.
_LONG, _SHORT = "\0l", "\0s"
_KUBERNETES = (
    re.compile(r"/(?P<namespace>[^/_]+)_(?P<pod>[^/_]+)_[^/_]+/(?P<container>[^/]+)/\d+\.log[^/]*$"),
    re.compile(r"/(?P<pod>[^/_]+)_(?P<namespace>[^/_]+)_(?P<container>[^/_]+)-[0-9a-f]{12,64}\.log[^/]*$"),
)


def uncompressed(name: str) -> str:
    return name.rpartition(".")[0] if name.endswith(ARCHIVE_SUFFIXES) else name


def sibling_of(name: str) -> list[str]:
    """The names to which this one adds a rotation suffix, likeliest first: app.log, for app.log.1.gz."""
    plain = uncompressed(name)
    found = _SIBLING.fullmatch(plain)
    return ([found[1]] if found else []) + ([plain] if plain != name else [])


@functools.lru_cache(MAX_CACHED_NAMES)
def without_stamp(name: str) -> frozenset[str]:
    """What is left if a counter or a date, and any compression suffix, is taken out of a name.

    That is app.log for app-2026-03-01.0.log.gz, and both worker.log and worker-2.log for worker-2.1.log.
    """
    plain, left = uncompressed(name), set(sibling_of(name))
    if _SVLOGD.fullmatch(plain):
        left.add("current")
    for found in _STAMPS.finditer(plain):
        start, end = found.span(1)
        left.add(plain[:start] + plain[end:] if start else plain[end:].lstrip("."))
    return frozenset(left)


def is_rotation_name(path: str, log: str) -> bool:
    """The name is the log's with a counter or a date in it. An archive may lack the log's extension."""
    own, left = os.path.basename(log), without_stamp(os.path.basename(path))
    return own in left or (path.endswith(ARCHIVE_SUFFIXES) and os.path.splitext(own)[0] in left)


def is_surely_rotation_name(path: str, log: str) -> bool:
    """It is not a name like app-2.log, which another instance of the program may write."""
    stem, extension = os.path.splitext(os.path.basename(log))
    instance = rf"{re.escape(stem)}[-_]?\d{{1,5}}{re.escape(extension)}"
    return is_rotation_name(path, log) and not re.fullmatch(instance, os.path.basename(path))


def dated_series(path: str) -> str | None:
    """The path without the date in its name, if it has one."""
    folder, name = os.path.split(path)
    rest, dates = _DAY.subn("", name)
    return os.path.join(folder, rest) if dates else None


def pattern_of(path: str, log: str) -> str:
    """The path without its compression suffix, and with wildcards for the numbers that a rotation added."""
    folder, name = os.path.split(uncompressed(path))
    shared = os.path.commonpath([folder, os.path.dirname(log)])
    stem = os.path.splitext(os.path.basename(log))[0]
    return os.path.join(shared + _wild(folder[len(shared) :], stem), _wild(name, stem))


def _wild(text: str, stem: str) -> str:
    """The numbers in the log's own stem stay, since worker-1 and worker-2 are different logs."""
    before, kept, after = text.partition(stem)
    if (kept[-1:] + after[:1]).isdigit() and after:  # it was found inside a longer number
        before, kept, after = text, "", ""
    before, after = (
        _NUMBER.sub(lambda found: _LONG if found["long"] else _SHORT, part) for part in (before, after)
    )
    return before + kept + after


def fill_pattern(pattern: str, long: str, short: str) -> str:
    return pattern.replace(_LONG, long).replace(_SHORT, short)


class PatternIndex:
    """Finds the pattern that a path fits without trying them all, since each log may have its own."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._by_prefix: dict[str, list[str]] = {}
        for pattern in patterns:
            self._by_prefix.setdefault(pattern.partition("\0")[0], []).append(pattern)
        self._prefix_lengths = sorted(set(map(len, self._by_prefix)), reverse=True)

    def find(self, path: str) -> str | None:
        plain = uncompressed(path)
        for length in self._prefix_lengths:
            for pattern in self._by_prefix.get(plain[:length], ()):
                if _regex_for(pattern[length:]).fullmatch(plain, length):
                    return pattern
        return None


@functools.lru_cache(MAX_CACHED_NAMES)
def _regex_for(pattern: str) -> re.Pattern[str]:
    return re.compile(fill_pattern(re.escape(pattern), "[0-9a-f]{6,}", rf"(?:\d{{1,5}}|{_DATE_WORD})"))


def age_by_name(path: str, log: str) -> tuple[int, ...]:
    """Sorts older rotations first: high counters, as in app.log.2, and early dates."""
    added = os.path.basename(uncompressed(path)).removeprefix(os.path.splitext(os.path.basename(log))[0])
    counter = re.fullmatch(r"\D*\.(\d{1,5})\D*", added)
    return (-int(counter[1]),) if counter else tuple(map(int, re.findall(r"\d{1,20}", added)))


@functools.lru_cache(MAX_CACHED_NAMES)
def fields_of(name: str, path: str, *, containers: bool) -> Mapping[str, str]:
    """A container's log is /var/log/pods/NAMESPACE_POD_UID/CONTAINER/0.log, or a link to that."""
    for text in (name, path) if containers else ():
        for pattern in _KUBERNETES:
            if found := pattern.search(text):
                return {"file": name, **found.groupdict()}
    return {"file": name}
