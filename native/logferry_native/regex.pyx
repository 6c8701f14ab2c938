"""PCRE2, bound by soname: Linux systems have its library but seldom its headers."""

cimport cython
from libc.stdint cimport uint32_t
from posix.dlfcn cimport RTLD_NOW, dlopen, dlsym

from logferry_native.memory cimport between

# From pcre2.h.
cdef uint32_t ANCHORED = 0x80000000U
cdef enum:
    UTF = 0x00080000
    NEVER_BACKSLASH_C = 0x00100000
    MATCH_INVALID_UTF = 0x04000000
    NOTEMPTY = 0x00000004
    JIT_COMPLETE = 0x00000001
    ERROR_NOMATCH = -1
    ERROR_MATCHLIMIT = -47

cdef enum:
    MATCH_LIMIT = 1_000_000
    JIT_STACK_LIMIT = 1 << 20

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
    size_t* (*get_ovector_pointer)(void*) noexcept nogil
    Free code_free
    Free match_data_free
    Free match_context_free
    Free jit_stack_free

cdef tuple FUNCTIONS = (  # in the order of Library's members
    "compile", "jit_compile", "get_error_message", "match_data_create_from_pattern", "match_context_create",
    "set_match_limit", "jit_stack_create", "jit_stack_assign", "match", "get_ovector_pointer",
    "code_free", "match_data_free", "match_context_free", "jit_stack_free",
)

cdef Library pcre2


cdef int load_library() except -1:
    cdef void* handle = dlopen("libpcre2-8.so.0", RTLD_NOW)
    if not handle:
        raise ValueError("patterns need PCRE2 10.34 or later; install libpcre2-8-0 (Debian) or pcre2 (Fedora)")
    for index, name in enumerate(FUNCTIONS):
        symbol = f"pcre2_{name}_8".encode()
        (<void**>&pcre2)[index] = dlsym(handle, symbol)
    return 0


@cython.final
cdef class Regex:
    def __cinit__(self, str pattern not None, *, bint anchored=False, bint never_empty=False):
        cdef bytes encoded = pattern.encode()
        cdef uint32_t options = UTF | MATCH_INVALID_UTF | NEVER_BACKSLASH_C
        cdef char[256] message
        cdef size_t error_at
        cdef int error
        if not pcre2.compile:
            load_library()
        if anchored:
            options |= ANCHORED
        self.code = pcre2.compile(encoded, len(encoded), options, &error, &error_at, NULL)
        if not self.code:
            pcre2.get_error_message(error, message, sizeof(message))
            raise ValueError(f"bad pattern {pattern!r}: {message.decode()}, at byte {error_at}")
        self.match_options = NOTEMPTY if never_empty else 0
        self.match_data = pcre2.match_data_create_from_pattern(self.code, NULL)
        self.match_context = pcre2.match_context_create(NULL)
        if not self.match_data or not self.match_context:
            raise MemoryError
        pcre2.set_match_limit(self.match_context, MATCH_LIMIT)
        if pcre2.jit_compile(self.code, JIT_COMPLETE) == 0:  # else PCRE2 interprets it
            self.jit_stack = pcre2.jit_stack_create(32768, JIT_STACK_LIMIT, NULL)
            pcre2.jit_stack_assign(self.match_context, NULL, self.jit_stack)

    def __dealloc__(self):
        if self.code:
            pcre2.jit_stack_free(self.jit_stack)
            pcre2.match_context_free(self.match_context)
            pcre2.match_data_free(self.match_data)
            pcre2.code_free(self.code)

    cdef Match search(self, Span text, const char* start, Span* found) noexcept nogil:
        """Find the first match from `start` on. One thread at a time."""
        cdef size_t* offsets
        cdef int result = pcre2.match(
            self.code, text.data, text.size, start - text.data, self.match_options,
            self.match_data, self.match_context,
        )
        if result < 0:
            return NO_MATCH if result == ERROR_NOMATCH else GAVE_UP if result == ERROR_MATCHLIMIT else BROKE
        offsets = pcre2.get_ovector_pointer(self.match_data)
        # \K in a lookaround can put the match's start before `start`, or after its end.
        start = max(start, text.data + offsets[0])
        found[0] = between(start, max(start, text.data + offsets[1]))
        return MATCHED
