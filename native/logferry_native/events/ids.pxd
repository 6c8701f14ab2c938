# An event's id, as `origin.event_id` gives it: XXH32 and XXH3-128, written out for the two lengths that it hashes.

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy

from logferry_native.core.memory cimport fold
from logferry_native.core.rows cimport Metadata
from logferry_native.core.text cimport put_hex

cdef enum:
    EVENT_ID_SIZE = 32


cdef inline uint32_t xxh32_mix(uint32_t sum, int rotation, uint32_t prime) noexcept nogil:
    return (sum << rotation | sum >> (32 - rotation)) * prime


cdef inline uint32_t xxh32_of_22(const uint64_t* words) noexcept nogil:
    cdef uint32_t p1 = 0x9E3779B1U, p2 = 0x85EBCA77U, p3 = 0xC2B2AE3DU, p4 = 0x27D4EB2FU, p5 = 0x165667B1U
    cdef uint32_t state = 22
    state += xxh32_mix(xxh32_mix(p1 + p2 + <uint32_t>words[0] * p2, 13, p1), 1, 1)
    state += xxh32_mix(xxh32_mix(p2 + <uint32_t>(words[0] >> 32) * p2, 13, p1), 7, 1)
    state += xxh32_mix(xxh32_mix(<uint32_t>words[1] * p2, 13, p1), 12, 1)
    state += xxh32_mix(xxh32_mix(<uint32_t>(words[1] >> 32) * p2 - p1, 13, p1), 18, 1)
    state = xxh32_mix(state + <uint32_t>words[2] * p3, 17, p4)
    state = xxh32_mix(state + <uint32_t>(words[2] >> 32 & 255) * p5, 11, p1)
    state = xxh32_mix(state + <uint32_t>(words[2] >> 40 & 255) * p5, 11, p1)
    state = (state ^ state >> 15) * p2
    state = (state ^ state >> 13) * p3
    return state ^ state >> 16


cdef inline uint64_t xxh3_avalanche(uint64_t state) noexcept nogil:
    state = (state ^ state >> 37) * 0x165667919E3779F9ULL
    return state ^ state >> 32


cdef inline void put_event_id(char* to, const Metadata* meta) noexcept nogil:
    cdef uint64_t p1 = 0x9E3779B185EBCA87ULL, p2 = 0xC2B2AE3D27D4EB4FULL, p4 = 0x85EBCA77C2B2AE63ULL, low, high
    cdef uint64_t[4] words
    memcpy(words, meta.stream.id, 16)
    words[2], words[3] = meta.offset, meta.branch
    # The four constants are the start of XXH3's default secret.
    low = 32 * p1 + fold(words[0] ^ 0xBE4BA423396CFEB8ULL, words[1] ^ 0x1CAD21F72C81017CULL)
    high = fold(words[2] ^ 0xDB979083E96DD4DEULL, words[3] ^ 0x1F67B3B7A4A44072ULL)
    low ^= words[2] + words[3]
    high ^= words[0] + words[1]
    words[2] >>= 16
    put_hex(to, xxh32_of_22(words), 8)
    put_hex(to + 8, 0 - xxh3_avalanche(low * p1 + high * p4 + 32 * p2), 8)
    put_hex(to + 16, xxh3_avalanche(low + high), 16)
