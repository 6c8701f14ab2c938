/* Escapes the quotes and backslashes of a block of text without a branch for each. A line of JSON
 * that is shipped unparsed has dozens.
 *
 * It needs a byte shuffle, which SSE2 lacks. On x86-64 every block takes write_escaped's general loop. */
#ifndef LOGFERRY_QUOTES_H
#define LOGFERRY_QUOTES_H

#include "scan.h"

#if defined(__aarch64__)
#define LF_MANY_QUOTES 6

/* For each set of places among 8 bytes, the shuffle that puts byte 8, a backslash, before each. */
static uint8_t lf_gaps[256][16] __attribute__((aligned(16)));

static void lf_prepare_quotes(void) {
    memset(lf_gaps, 8, sizeof lf_gaps);
    for (int places = 0; places < 256; places++)
        for (int from = 0, to = 0; from < 8; from++, to++) {
            to += places >> from & 1;
            lf_gaps[places][to] = from;
        }
}

/* Takes 1 to 64 bytes of padded text with their lf_unplain_bits, and may write 128. Returns the size that it
 * wrote; or 0 if other bytes need an escape, or the quotes are so few that one at a time is quicker. */
static inline size_t lf_escape_quotes(char *to, const char *at, size_t size, uint64_t hits) {
    /* Byte n of `gaps` is the number of hits in the first n + 1 groups of 8 bytes. */
    uint64_t gaps = (uint64_t)vcnt_u8(vcreate_u8(hits)) * UINT64_C(0x0101010101010101);
    if (gaps >> 56 < LF_MANY_QUOTES) return 0;
#define LF_OTHERS(offset) LF_TEST_AT(offset, (lf_lanes)v < 0x20)
    if (hits & lf_mask4(LF_OTHERS(0), LF_OTHERS(16), LF_OTHERS(32), LF_OTHERS(48))) return 0;
#pragma GCC unroll 8
    for (int start = 0; start < 64; start += 8) {
        uint8x16_t text = vcombine_u8(vld1_u8((const uint8_t *)at + start), vdup_n_u8('\\'));
        uint8x16_t spread = vqtbl1q_u8(text, vld1q_u8(lf_gaps[hits >> start & 0xFF]));
        vst1q_u8((uint8_t *)to + start + (gaps << 8 >> start & 0xFF), spread);
    }
    return size + (gaps >> 56);
}
#else
static void lf_prepare_quotes(void) {}
static inline size_t lf_escape_quotes(char *to, const char *at, size_t size, uint64_t hits) { return 0; }
#endif

#endif
