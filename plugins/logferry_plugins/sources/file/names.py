"""What a file's name says: which log it was rotated from, and whose container wrote it."""

import functools
import re
from collections.abc import Mapping

MOST_NAMES_REMEMBERED = 1024
_DATE = r"(?:\d{6,}|\d{4}[-_.]\d\d(?:[-_.]\d\d)?|\d\d[-_.]\d\d[-_.]\d{4})(?:[-_.T]\d[\d:]*)*Z?"
_ROTATED = re.compile(rf"(.+?)(?:[-_.]{_DATE}|\.\d+|\.old)")
_KUBERNETES = (
    re.compile(r"/(?P<namespace>[^/_]+)_(?P<pod>[^/_]+)_[^/_]+/(?P<container>[^/]+)/\d+\.log[^/]*$"),
    re.compile(r"/(?P<pod>[^/_]+)_(?P<namespace>[^/_]+)_(?P<container>[^/_]+)-[0-9a-f]{12,64}\.log[^/]*$"),
)
UNSUPPORTED_ARCHIVES = (".bz2", ".xz", ".zst", ".lz4", ".zip", ".tgz", ".tar.gz")


def rotated_from(name: str) -> list[str]:
    """The names that this one may be a rotation of, likeliest first."""
    plain = name.removesuffix(".gz")
    found = _ROTATED.fullmatch(plain)
    return ([found[1]] if found else []) + ([plain] if plain != name else [])


def family_of(log: str) -> str:
    """app.log, for itself and for any rotation of it."""
    return next(iter(rotated_from(log)), log)


def rotated_before_extension(name: str) -> str | None:
    """app.log, for app-20260301.log.gz."""
    stem, dot, extension = name.removesuffix(".gz").rpartition(".")
    found = _ROTATED.fullmatch(stem)
    return found[1] + dot + extension if found else None


def age_by_name(path: str) -> tuple[int, ...]:
    """Sorts older rotations first: high numbers, and early dates."""
    found = re.search(r"\.(\d{1,5})(?:\.gz)?$", path)
    return (-int(found[1]),) if found else tuple(map(int, re.findall(r"\d{1,20}", path)))


@functools.lru_cache(MOST_NAMES_REMEMBERED)
def fields_of(name: str, path: str, *, containers: bool) -> Mapping[str, str]:
    """A container's log is /var/log/pods/NAMESPACE_POD_UID/CONTAINER/0.log, or a link to that."""
    for text in (name, path) * containers:
        for pattern in _KUBERNETES:
            if found := pattern.search(text):
                return {"file": name, **found.groupdict()}
    return {"file": name}
