/* Byte scans in the compiler's portable vector types.
 *
 * Each may read, and the copies may write, up to LF_PADDING bytes past the end it is given.
 * Arenas and buffers (memory.pxd) leave that room. A scan that finds nothing returns `end`. */
#ifndef LOGFERRY_SCAN_H
#define LOGFERRY_SCAN_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define LF_PADDING 64
#define LF_LIKELY(test) __builtin_expect(!!(test), 1)
#define LF_UNLIKELY(test) __builtin_expect(!!(test), 0)

typedef uint8_t lf_bytes __attribute__((vector_size(16)));
typedef int8_t lf_lanes __attribute__((vector_size(16)));

/* lf_mask packs a comparison's result into an integer, LF_LANE_BITS to a lane; lf_mask4 packs
 * four of them, one bit to a lane. */
#if defined(__aarch64__) && !defined(__AARCH64EB__)
#include <arm_neon.h>
#define LF_LANE_BITS 4
static inline uint64_t lf_mask(lf_lanes hits) {
    return vget_lane_u64(vreinterpret_u64_u8(vshrn_n_u16((uint16x8_t)hits, 4)), 0);
}
static inline uint64_t lf_mask4(lf_lanes a, lf_lanes b, lf_lanes c, lf_lanes d) {
    const uint8x16_t bit = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
    uint8x16_t sum = vpaddq_u8(vpaddq_u8((uint8x16_t)a & bit, (uint8x16_t)b & bit),
                               vpaddq_u8((uint8x16_t)c & bit, (uint8x16_t)d & bit));
    return vgetq_lane_u64(vreinterpretq_u64_u8(vpaddq_u8(sum, sum)), 0);
}
#elif defined(__x86_64__)
#include <emmintrin.h>
#define LF_LANE_BITS 1
static inline uint64_t lf_mask(lf_lanes hits) { return (uint32_t)_mm_movemask_epi8((__m128i)hits); }
static inline uint64_t lf_mask4(lf_lanes a, lf_lanes b, lf_lanes c, lf_lanes d) {
    return lf_mask(a) | lf_mask(b) << 16 | lf_mask(c) << 32 | lf_mask(d) << 48;
}
#else
#error "logferry builds on x86-64 and 64-bit Arm"
#endif

static inline lf_bytes lf_load(const char *at) {
    lf_bytes bytes;
    memcpy(&bytes, at, sizeof bytes);
    return bytes;
}

static inline size_t lf_first_lane(uint64_t mask) { return (size_t)__builtin_ctzll(mask) / LF_LANE_BITS; }

/* A byte is "plain" if a JSON string can hold it as it is. This finds the others: control characters,
 * quotes, backslashes, and bytes above 0x7F, which need a UTF-8 check. */
static inline lf_lanes lf_unplain(lf_bytes v) { return ((lf_lanes)v < 0x20) | (v == '"') | (v == '\\'); }

#define LF_SCAN(test)                              \
    for (; at < end; at += 16) {                   \
        lf_bytes v = lf_load(at);                  \
        uint64_t mask = lf_mask(test);             \
        if (mask) {                                \
            at += lf_first_lane(mask);             \
            return at < end ? at : end;            \
        }                                          \
    }                                              \
    return end

static inline const char *lf_find_byte(const char *at, const char *end, uint8_t a) { LF_SCAN(v == a); }

static inline const char *lf_find_either(const char *at, const char *end, uint8_t a, uint8_t b) {
    LF_SCAN((v == a) | (v == b));
}

static inline const char *lf_find_unplain(const char *at, const char *end) { LF_SCAN(lf_unplain(v)); }

static inline const char *lf_find_high(const char *at, const char *end) {
    while (at < end && !lf_mask((lf_lanes)(lf_load(at) | lf_load(at + 16) | lf_load(at + 32) | lf_load(at + 48)) < 0))
        at += 64;
    LF_SCAN((lf_lanes)v < 0);
}

/* Where the hits lie close together, as in a line of short fields, a scan that remembers 64 bytes'
 * worth of them need not wait for the vector unit each time. Zero a window for each new text. */
typedef struct {
    uintptr_t start;
    uint64_t hits;
} lf_window;

#define LF_TEST_AT(offset, test) __extension__({ lf_bytes v = lf_load(at + offset); (lf_lanes)(test); })
#define LF_SCAN_WINDOW(test)                                                                         \
    while (at < end) {                                                                               \
        if ((uintptr_t)at - window->start >= 64) {                                                   \
            window->start = (uintptr_t)at;                                                           \
            window->hits = lf_mask4(LF_TEST_AT(0, test), LF_TEST_AT(16, test), LF_TEST_AT(32, test), \
                                    LF_TEST_AT(48, test));                                           \
        }                                                                                            \
        uintptr_t skipped = (uintptr_t)at - window->start;                                           \
        uint64_t hits = window->hits >> skipped;                                                     \
        if (hits) {                                                                                  \
            at += __builtin_ctzll(hits);                                                             \
            return at < end ? at : end;                                                              \
        }                                                                                            \
        at += 64 - skipped;                                                                          \
    }                                                                                                \
    return end

static inline const char *lf_next_either(lf_window *window, const char *at, const char *end, uint8_t a, uint8_t b) {
    LF_SCAN_WINDOW((v == a) | (v == b));
}

static inline const char *lf_next_blank(lf_window *window, const char *at, const char *end) {
    LF_SCAN_WINDOW(v <= 0x20);
}

static inline const char *lf_next_unplain(lf_window *window, const char *at, const char *end) {
    LF_SCAN_WINDOW(lf_unplain(v));
}

/* A bit for each of the next 64 bytes, or of `size` if that is fewer, that is not plain. */
static inline uint64_t lf_unplain_bits(const char *at, size_t size) {
    uint64_t bits = lf_mask4(LF_TEST_AT(0, lf_unplain(v)), LF_TEST_AT(16, lf_unplain(v)),
                             LF_TEST_AT(32, lf_unplain(v)), LF_TEST_AT(48, lf_unplain(v)));
    return size < 64 ? bits & ((UINT64_C(1) << size) - 1) : bits;
}

static inline int lf_none_among(uint64_t mask, size_t lanes) { /* `lanes` is 1 to 16. */
    return !(mask << (64 - lanes * LF_LANE_BITS));
}

/* Copies the text and returns 1 if it is all plain. Otherwise returns 0, perhaps after a partial copy.
 * Callers only branch on the result, so the processor can run ahead without waiting for it. */
static inline int lf_copy_if_plain(char *to, const char *from, size_t size) {
    for (; size; from += 16, to += 16, size -= 16) {
        lf_bytes v = lf_load(from);
        memcpy(to, &v, sizeof v);
        if (size <= 16) return lf_none_among(lf_mask(lf_unplain(v)), size);
        if (lf_mask(lf_unplain(v))) return 0;
    }
    return 1;
}

/* A set of bytes: those below a bound, and two more. */
typedef struct {
    lf_bytes below, a, b;
} lf_set;

static inline lf_set lf_set_of(uint8_t below, uint8_t a, uint8_t b) {
    lf_bytes zero = {0};
    return (lf_set){zero + below, zero + a, zero + b};
}

static inline const char *lf_find_among(const char *at, const char *end, const lf_set *set) {
    LF_SCAN((v < set->below) | (v == set->a) | (v == set->b));
}

/* A prefix of up to 16 bytes, prepared for being matched often. */
typedef struct {
    uint64_t bytes[2], mask[2];
} lf_head;

static inline lf_head lf_head_of(const char *prefix, size_t size) {
    lf_head head = {{0}, {0}};
    memcpy(head.bytes, prefix, size);
    memset(head.mask, 0xFF, size);
    return head;
}

static inline int lf_has_head(const char *at, const lf_head *head) {
    uint64_t first, second;
    memcpy(&first, at, 8);
    memcpy(&second, at + 8, 8);
    return ((first & head->mask[0]) == head->bytes[0]) & ((second & head->mask[1]) == head->bytes[1]);
}

/* These serve stop_bitmap.pxd. The bitmap has a bit for each byte of text, and needs 16 spare bytes after it. */
static inline void lf_mark_unplain(uint64_t *bits, const char *at, size_t size, uint8_t below, uint8_t a, uint8_t b) {
#define LF_MARKED ((lf_lanes)v < (int8_t)below) | (v == '"') | (v == '\\') | (v == a) | (v == b)
    for (const char *end = at + size; at <= end; at += 64)
        *bits++ = lf_mask4(LF_TEST_AT(0, LF_MARKED), LF_TEST_AT(16, LF_MARKED), LF_TEST_AT(32, LF_MARKED),
                           LF_TEST_AT(48, LF_MARKED));
    bits[-1] |= ~UINT64_C(0) << size % 64;
    bits[0] = 0;
}

static inline uint64_t lf_bits_from(const uint8_t *bits, size_t index) { /* Returns at least 57 valid bits. */
    uint64_t word;
    memcpy(&word, bits + index / 8, sizeof word);
    return word >> index % 8;
}

static inline size_t lf_next_bit(const uint8_t *bits, size_t index) {
    uint64_t word;
    while (LF_UNLIKELY(!(word = lf_bits_from(bits, index)))) index += 57;
    return index + __builtin_ctzll(word);
}

/* memcpy and memcmp for short, padded text, where the call would cost more than the work. */
static inline char *lf_put(char *to, const char *from, size_t size) {
    memcpy(to, from, 16);
    for (size_t done = 16; LF_UNLIKELY(done < size); done += 32) {
        memcpy(to + done, from + done, 32);
        __asm__(""); /* Stops the compiler from turning the loop into a call to memcpy. */
    }
    return to + size;
}

static inline int lf_equal(const char *a, const char *b, size_t size) {
    if (size > 16) return memcmp(a, b, size) == 0;
    uint64_t mask = lf_mask(lf_load(a) != lf_load(b));
    return !mask || lf_first_lane(mask) >= size;
}

#endif
