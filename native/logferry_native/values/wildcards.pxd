# Matches text against wildcard patterns, as in SQL's LIKE.

from logferry_native.core.memory cimport Slice
from logferry_native.core.text cimport is_continuation

cdef enum:
    NO_BYTE = -1000


cdef inline const char* next_char(const char* at, const char* end) noexcept nogil:
    at += 1
    while at < end and is_continuation(at[0]):
        at += 1
    return at


cdef inline bint matches_wildcards(Slice text, Slice pattern, int any_run, int any_one, int escape) noexcept nogil:
    """`any_run`, `any_one` and `escape` are the special bytes, or NO_BYTE.

    A mismatch backtracks only to the latest `any_run`.
    """
    cdef const char* at = text.data
    cdef const char* end = at + text.size
    cdef const char* want = pattern.data
    cdef const char* want_end = want + pattern.size
    cdef const char* run_at = NULL
    cdef const char* run_want = NULL
    cdef bint escaped
    while at < end:
        escaped = want + 1 < want_end and want[0] == escape
        if want < want_end and not escaped and want[0] == any_run:
            want += 1
            run_at, run_want = at, want
        elif want < want_end and not escaped and want[0] == any_one:
            at, want = next_char(at, end), want + 1
        elif want < want_end and want[escaped] == at[0]:
            at, want = at + 1, want + 1 + escaped
        elif run_at:
            run_at = next_char(run_at, end)
            at, want = run_at, run_want
        else:
            return False
    while want < want_end and want[0] == any_run and want[0] != escape:
        want += 1
    return want == want_end
