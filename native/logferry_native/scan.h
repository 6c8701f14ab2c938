/* Byte scans in the compiler's portable vector types.
 *
 * Each may read, and lf_copy_plain may write, up to LF_PADDING bytes past the end it is given.
 * Arenas and buffers (memory.pxd) leave that room. A scan that finds nothing returns `end`. */
#ifndef LOGFERRY_SCAN_H
#define LOGFERRY_SCAN_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define LF_PADDING 64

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

/* Bytes that cannot stand as they are in a JSON string, or that need a UTF-8 check. */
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

static inline const char *lf_find_high(const char *at, const char *end) { LF_SCAN((lf_lanes)v < 0); }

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

/* Copies the leading plain bytes and returns how many there are. */
static inline size_t lf_copy_plain(char *to, const char *from, size_t size) {
    for (size_t done = 0; done < size; done += 16) {
        lf_bytes v = lf_load(from + done);
        memcpy(to + done, &v, sizeof v);
        uint64_t mask = lf_mask(lf_unplain(v));
        if (mask) {
            done += lf_first_lane(mask);
            return done < size ? done : size;
        }
    }
    return size;
}

/* memcpy and memcmp for short, padded text, where the call would cost more than the work. */
static inline void lf_copy(char *to, const char *from, size_t size) {
    if (size <= 16)
        memcpy(to, from, 16);
    else
        memcpy(to, from, size);
}

static inline int lf_equal(const char *a, const char *b, size_t size) {
    if (size > 16) return memcmp(a, b, size) == 0;
    uint64_t mask = lf_mask(lf_load(a) != lf_load(b));
    return !mask || lf_first_lane(mask) >= size;
}

#endif
