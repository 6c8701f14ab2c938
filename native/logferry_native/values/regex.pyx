"""Regexes through PCRE2, which is loaded at run time since Linux systems have its library but seldom its
headers.
"""

cimport cython
from libc.stdint cimport uint32_t
from posix.dlfcn cimport RTLD_NOW, dlclose, dlopen, dlsym
from posix.time cimport CLOCK_THREAD_CPUTIME_ID, clock_gettime, timespec

from logferry_native.core.memory cimport view

# From pcre2.h.
cdef uint32_t ANCHORED = 0x80000000U
cdef enum:
    UTF = 0x00080000
    NEVER_BACKSLASH_C = 0x00100000
    NO_UTF_CHECK = 0x40000000
    USE_OFFSET_LIMIT = 0x00800000
    NOTEMPTY = 0x00000004
    JIT_COMPLETE = 0x00000001
    INFO_CAPTURECOUNT = 4
    INFO_NAMECOUNT = 17
    INFO_NAMEENTRYSIZE = 18
    INFO_NAMETABLE = 19
    ERROR_NOMATCH = -1
    ERROR_MATCHLIMIT = -47

cdef enum:
    MATCH_LIMIT = 1_000_000
    JIT_STACK_LIMIT = 16 << 20
    LONG_TEXT = 512
    MAX_SECONDS = 1

ctypedef void (*Free)(void*) noexcept nogil

cdef struct Library:
    void* (*compile)(const char*, size_t, uint32_t, int*, size_t*, void*) noexcept nogil
    int (*jit_compile)(void*, uint32_t) noexcept nogil
    int (*get_error_message)(int, char*, size_t) noexcept nogil
    void* (*match_data_create_from_pattern)(void*, void*) noexcept nogil
    void* (*match_context_create)(void*) noexcept nogil
    int (*set_match_limit)(void*, uint32_t) noexcept nogil
    void* (*jit_stack_create)(size_t, size_t, void*) noexcept nogil
    void (*jit_stack_assign)(void*, void*, void*) noexcept nogil
    int (*match)(void*, const char*, size_t, size_t, uint32_t, void*, void*) noexcept nogil
    int (*jit_match)(void*, const char*, size_t, size_t, uint32_t, void*, void*) noexcept nogil
    size_t* (*get_ovector_pointer)(void*) noexcept nogil
    int (*pattern_info)(void*, uint32_t, void*) noexcept nogil
    int (*set_offset_limit)(void*, size_t) noexcept nogil
    Free code_free
    Free match_data_free
    Free match_context_free
    Free jit_stack_free

cdef tuple FUNCTIONS = (  # in the order of Library's members
    "compile", "jit_compile", "get_error_message", "match_data_create_from_pattern", "match_context_create",
    "set_match_limit", "jit_stack_create", "jit_stack_assign", "match", "jit_match",
    "get_ovector_pointer", "pattern_info", "set_offset_limit", "code_free", "match_data_free",
    "match_context_free", "jit_stack_free",
)

cdef Library pcre2


cdef int load_library() except -1:
    """Bind every function or none, so that a failed attempt leaves no NULL for the next pattern to call."""
    global pcre2
    cdef Library bound = pcre2  # All NULL, since nothing is bound yet.
    cdef void* address
    cdef void* handle = dlopen("libpcre2-8.so.0", RTLD_NOW)
    if not handle:
        raise ValueError("patterns need PCRE2; install libpcre2-8-0 (Debian) or pcre2 (Fedora)")
    for index, name in enumerate(FUNCTIONS):
        symbol = f"pcre2_{name}_8".encode()
        address = dlsym(handle, symbol)
        if not address:
            dlclose(handle)
            raise ValueError(
                f"patterns need PCRE2, but libpcre2-8.so.0 has no function {symbol.decode()}; "
                "upgrade libpcre2-8-0 (Debian) or pcre2 (Fedora)"
            )
        (<void**>&bound)[index] = address
    pcre2 = bound
    return 0


@cython.final
cdef class Regex:
    def __cinit__(self, str pattern not None, *, bint anchored=False, bint never_empty=False):
        cdef bytes encoded = pattern.encode()
        cdef uint32_t options = NEVER_BACKSLASH_C | USE_OFFSET_LIMIT
        cdef char[256] message
        cdef size_t error_at
        cdef int error
        if not pcre2.compile:
            load_library()
        if anchored:
            options |= ANCHORED
        self.code = pcre2.compile(encoded, len(encoded), options | UTF, &error, &error_at, NULL)
        if not self.code:
            pcre2.get_error_message(error, message, sizeof(message))
            raise ValueError(f"bad pattern {pattern!r}: {message.decode()}, at byte {error_at}")
        self.match_options = NO_UTF_CHECK | (NOTEMPTY if never_empty else 0)
        self.match_data = pcre2.match_data_create_from_pattern(self.code, NULL)
        self.match_context = pcre2.match_context_create(NULL)
        if not self.match_data or not self.match_context:
            raise MemoryError
        self.offsets = pcre2.get_ovector_pointer(self.match_data)
        self.read_groups()
        if pattern.isascii():
            self.ascii_code = pcre2.compile(encoded, len(encoded), options, &error, &error_at, NULL)
        self.ascii_is_compiled = self.ascii_code != NULL and pcre2.jit_compile(self.ascii_code, JIT_COMPLETE) == 0
        pcre2.set_match_limit(self.match_context, MATCH_LIMIT)
        if pcre2.jit_compile(self.code, JIT_COMPLETE) == 0:  # Without the JIT, PCRE2 interprets the pattern.
            self.jit_stack = pcre2.jit_stack_create(32768, JIT_STACK_LIMIT, NULL)
            pcre2.jit_stack_assign(self.match_context, NULL, self.jit_stack)

    def __dealloc__(self):
        if self.code:
            pcre2.jit_stack_free(self.jit_stack)
            pcre2.match_context_free(self.match_context)
            pcre2.match_data_free(self.match_data)
            pcre2.code_free(self.code)
            pcre2.code_free(self.ascii_code)

    def finds(self, str text not None):
        cdef bytes encoded = text.encode()
        cdef Slice found
        return self.search(view(encoded), encoded, &found) == MATCHED

    cdef int read_groups(self) except -1:
        cdef uint32_t groups = 0, names = 0, entry_size = 0
        cdef const unsigned char* table = NULL
        pcre2.pattern_info(self.code, INFO_CAPTURECOUNT, &groups)
        pcre2.pattern_info(self.code, INFO_NAMECOUNT, &names)
        pcre2.pattern_info(self.code, INFO_NAMEENTRYSIZE, &entry_size)
        pcre2.pattern_info(self.code, INFO_NAMETABLE, &table)
        self.groups, self.group_numbers = groups, {}
        for _ in range(names):
            self.group_numbers.setdefault((<const char*>table + 2).decode(), []).append(table[0] << 8 | table[1])
            table += entry_size
        return 0

    cdef Match search(self, Slice text, const char* start, Slice* found, bint is_ascii=False) noexcept nogil:
        """Find the first match from `start` on. One thread at a time.

        The text must be valid UTF-8. PCRE2 has a mode for text that is not, but in version 10.42
        that makes \\S, \\W and \\D miss every character beyond ASCII.
        """
        cdef void* code = self.ascii_code if is_ascii and self.ascii_code else self.code
        cdef int result
        start = char_start(text, start)
        if text.size > LONG_TEXT:
            result = self.match_long(code, text, start - text.data)
        else:
            result = (pcre2.jit_match if code == self.ascii_code and self.ascii_is_compiled else pcre2.match)(
                code, text.data, text.size, start - text.data, self.match_options,
                self.match_data, self.match_context,
            )
        if result < 0:
            return NO_MATCH if result == ERROR_NOMATCH else GAVE_UP if result == ERROR_MATCHLIMIT else BROKE
        # \K in a lookaround can put the match's start before `start`, or after its end.
        start = max(start, text.data + self.offsets[0])
        found[0] = between(start, max(start, text.data + self.offsets[1]))
        return MATCHED

    cdef int match_long(self, void* code, Slice text, size_t start) noexcept nogil:
        """Search a long text in chunks, under a limit on CPU time.

        PCRE2's own limit resets at each start position, so it does not bound the whole search.
        """
        cdef int result = ERROR_NOMATCH
        cdef double began = thread_seconds()
        cdef double spent_before = self.seconds_spent if start else 0
        while result == ERROR_NOMATCH and start <= text.size:
            start = char_start(text, text.data + start) - text.data
            pcre2.set_offset_limit(self.match_context, min(start + LONG_TEXT, text.size))
            result = pcre2.match(
                code, text.data, text.size, start, self.match_options, self.match_data, self.match_context
            )
            self.seconds_spent = spent_before + thread_seconds() - began
            if self.seconds_spent > MAX_SECONDS:
                result = ERROR_MATCHLIMIT
            start += LONG_TEXT
        pcre2.set_offset_limit(self.match_context, <size_t>-1)
        return result


cdef inline const char* char_start(Slice text, const char* at) noexcept nogil:
    while at < text.data + text.size and is_continuation(at[0]):
        at += 1
    return at


cdef double thread_seconds() noexcept nogil:
    cdef timespec now
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now)
    return now.tv_sec + now.tv_nsec / 1e9
