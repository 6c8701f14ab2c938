from libc.stdint cimport uint8_t, uint64_t, uintptr_t


cdef extern from "scan.h" nogil:
    enum:
        PADDING "LF_PADDING"

    ctypedef struct Window "lf_window":
        uintptr_t start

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
    const char* past_space "lf_past_space" (const char* at)
    ByteSet set_of "lf_set_of" (uint8_t below, uint8_t a, uint8_t b)
    bint holds "lf_holds" (const ByteSet* members, uint8_t byte)
    const char* find_among "lf_find_among" (const char* at, const char* end, const ByteSet* members)
    bint has_word "lf_has_word" (const char* at, const char* word, size_t size, const ByteSet* members, uint8_t ender)
    bint copy_if_plain "lf_copy_if_plain" (char* to, const char* source, size_t size)
    void copy_padded "lf_copy" (char* to, const char* source, size_t size)
    bint equal_padded "lf_equal" (const char* a, const char* b, size_t size)
