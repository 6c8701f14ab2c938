# Declares the vector byte scans and copies of scan.h, which documents them.

from libc.stdint cimport uint8_t, uint64_t, uintptr_t


cdef extern from "scan.h" nogil:
    enum:
        PADDING "LF_PADDING"
        LONGEST_HEAD "sizeof(uint64_t[2])"

    ctypedef struct Window "lf_window":
        uintptr_t start

    ctypedef struct Head "lf_head":
        pass

    ctypedef struct ByteSet "lf_set":
        pass

    const char* next_either "lf_next_either" (Window* window, const char* at, const char* end, uint8_t a, uint8_t b)
    const char* next_blank "lf_next_blank" (Window* window, const char* at, const char* end)
    const char* next_unplain "lf_next_unplain" (Window* window, const char* at, const char* end)
    const char* find_byte "lf_find_byte" (const char* at, const char* end, uint8_t a)
    const char* find_either "lf_find_either" (const char* at, const char* end, uint8_t a, uint8_t b)
    const char* find_unplain "lf_find_unplain" (const char* at, const char* end)
    const char* find_high "lf_find_high" (const char* at, const char* end)
    uint64_t unplain_bits "lf_unplain_bits" (const char* at, size_t size)
    int lowest_bit "__builtin_ctzll" (uint64_t bits)
    ByteSet set_of "lf_set_of" (uint8_t below, uint8_t a, uint8_t b)
    const char* find_among "lf_find_among" (const char* at, const char* end, const ByteSet* members)
    bint copy_if_plain "lf_copy_if_plain" (char* to, const char* source, size_t size)
    void prefetch "__builtin_prefetch" (const void* address)
    bint likely "LF_LIKELY" (bint test)
    char* put_padded "lf_put" (char* to, const char* source, size_t size)
    bint equal_padded "lf_equal" (const char* a, const char* b, size_t size)
    Head head_of "lf_head_of" (const char* prefix, size_t size)
    bint has_head "lf_has_head" (const char* at, const Head* head)
    void mark_unplain "lf_mark_unplain" (uint64_t* bits, const char* at, size_t size, uint8_t below, uint8_t a, uint8_t b)
    size_t next_bit "lf_next_bit" (const uint8_t* bits, size_t start)
