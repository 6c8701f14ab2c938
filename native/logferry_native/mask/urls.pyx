"""Finds the password in a URL such as `postgres://bob:x@db/app`."""

from logferry_native.core.memory cimport between
from logferry_native.core.scan cimport find_byte
from logferry_native.mask.decoding cimport percents_at
from logferry_native.mask.extents cimport is_blank, peek, skip_backslashes, skip_digits


cdef const char* skip_slashes(const View* view, const char* colon) noexcept nogil:
    """The end of `://`, whose slashes JSON may escape, or NULL."""
    cdef const char* at = skip_backslashes(view, colon + 1)
    if peek(view, at) != c'/':
        return NULL
    at = skip_backslashes(view, at + 1)
    return at + 1 if peek(view, at) == c'/' else <const char*>NULL


cdef Slice read_password(const View* view, const char* at, int percents) noexcept nogil:
    """A byte that is percent-encoded more than `percents` times delimits nothing."""
    cdef const char* start = NULL
    cdef const char* end = NULL
    cdef const char* port_end = NULL
    while at < view.end:
        if percents_at(view, at) <= percents:
            if is_blank(at[0]) or at[0] == c'"' or (at[0] == c':' and skip_slashes(view, at)):
                break
            if not start:
                if at[0] in b"/?#[":
                    break
                if at[0] == c':':
                    start, port_end = at + 1, skip_backslashes(view, skip_digits(view, at + 1))
            elif at[0] == c'@':
                end = at
            elif at[0] in b"/?#" and (end or at == port_end):
                break  # The host or its port has ended. Before that, these bytes may be in a password.
            elif end and at[0] in b"'<,":
                break
        at += 1
    return between(start, end) if end else between(NULL, NULL)


cdef Slice find_url_password(const View* view, const char* at) noexcept nogil:
    """The first one from `at` on, or an empty slice."""
    cdef Slice password = between(NULL, NULL)
    cdef const char* user
    if find_byte(at, view.end, c'@') >= view.end:
        return password
    while not password.size:
        at = find_byte(at, view.end, c':')
        if at >= view.end:
            break
        user = skip_slashes(view, at)
        if user:
            password = read_password(view, user, percents_at(view, at))
        at += 1
    return password
