# Parses and matches IP addresses, held as 16 bytes. IPv4 is held in its IPv6-mapped form.

from libc.stdint cimport uint8_t
from libc.string cimport memchr, memcmp, memcpy, memset

from logferry_native.core.memory cimport Slice, between
from logferry_native.core.text cimport is_digit


cdef extern from "<arpa/inet.h>" nogil:
    int AF_INET, AF_INET6
    int inet_pton(int family, const char* text, void* address)
    const char* inet_ntop(int family, const void* address, char* text, unsigned int size)


cdef struct Network:
    uint8_t[16] address
    int bits


cdef inline bint is_mapped_ipv4(const uint8_t* address) noexcept nogil:
    return memcmp(address, b"\0\0\0\0\0\0\0\0\0\0\xff\xff", 12) == 0


cdef inline bint read_address(Slice text, uint8_t* address) noexcept nogil:
    cdef char[48] copy
    if text.size >= sizeof(copy) or memchr(text.data, 0, text.size):
        return False
    memcpy(copy, text.data, text.size)
    copy[text.size] = 0
    if memchr(copy, c':', text.size):
        return inet_pton(AF_INET6, copy, address) == 1
    memset(address, 0, 10)
    address[10] = address[11] = 0xFF
    return inet_pton(AF_INET, copy, address + 12) == 1


cdef inline bint read_network(Slice text, Network* network) noexcept nogil:
    """Parse ADDRESS/BITS, or an address alone."""
    cdef const char* end = text.data + text.size
    cdef const char* at = <const char*>memchr(text.data, c'/', text.size)
    network.bits = 128
    if not at:
        return read_address(text, network.address)
    if not read_address(between(text.data, at), network.address) or not 1 < end - at <= 4:
        return False
    network.bits = 0
    while at + 1 < end:
        at += 1
        if not is_digit(at[0]):
            return False
        network.bits = 10 * network.bits + at[0] - c'0'
    network.bits += 0 if memchr(text.data, c':', text.size) else 96
    return network.bits <= 128


cdef inline bint within(const uint8_t* address, const Network* network) noexcept nogil:
    cdef int whole = network.bits // 8, rest = network.bits % 8
    # An IPv6 network such as ::/0 contains no IPv4 address.
    if network.bits < 96 and is_mapped_ipv4(address):
        return False
    return memcmp(address, network.address, whole) == 0 and (
        not rest or (address[whole] ^ network.address[whole]) >> (8 - rest) == 0
    )
