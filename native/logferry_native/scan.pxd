from libc.stdint cimport uint8_t, uintptr_t


cdef extern from "scan.h" nogil:
    enum:
        PADDING "LF_PADDING"

    ctypedef struct Window "lf_window":
        uintptr_t start

    const char* next_either "lf_next_either" (Window* window, const char* at, const char* end, uint8_t a, uint8_t b)
    const char* next_blank "lf_next_blank" (Window* window, const char* at, const char* end)
    const char* next_unplain "lf_next_unplain" (Window* window, const char* at, const char* end)
    const char* find_byte "lf_find_byte" (const char* at, const char* end, uint8_t a)
    const char* find_either "lf_find_either" (const char* at, const char* end, uint8_t a, uint8_t b)
    const char* find_unplain "lf_find_unplain" (const char* at, const char* end)
    const char* find_high "lf_find_high" (const char* at, const char* end)
    size_t copy_plain "lf_copy_plain" (char* to, const char* source, size_t size)
    void copy_padded "lf_copy" (char* to, const char* source, size_t size)
    bint equal_padded "lf_equal" (const char* a, const char* b, size_t size)
