# Moves through a syslog header, and tells what a word can be. Each take_ function moves `rest` past what it has read.

from libc.stdint cimport uint8_t
from libc.string cimport memcmp, strlen

from logferry_native.core.memory cimport Slice, between
from logferry_native.core.scan cimport find_byte
from logferry_native.core.text cimport is_digit, is_letter


cdef extern from "<strings.h>" nogil:
    int strncasecmp(const char* a, const char* b, size_t size)

cdef enum:
    LONGEST_NAME = 255


cdef inline char byte_at(Slice text, size_t index) noexcept nogil:
    """The byte, or 0 beyond the end."""
    return text.data[index] if index < text.size else 0


cdef inline Slice first(Slice text, size_t size) noexcept nogil:
    return between(text.data, text.data + size)


cdef inline Slice after(Slice text, size_t size) noexcept nogil:
    return between(text.data + min(size, text.size), text.data + text.size)


cdef inline bint is_lower(char byte) noexcept nogil:
    return c'a' <= byte <= c'z'


cdef inline bint is_upper(char byte) noexcept nogil:
    return c'A' <= byte <= c'Z'


cdef inline size_t count_digits(Slice text) noexcept nogil:
    cdef size_t size = 0
    while is_digit(byte_at(text, size)):
        size += 1
    return size


cdef inline size_t count_letters(Slice text) noexcept nogil:
    cdef size_t size = 0
    while is_letter(byte_at(text, size)):
        size += 1
    return size


cdef inline bint starts_with(Slice text, const char* prefix) noexcept nogil:
    return text.size >= strlen(prefix) and memcmp(text.data, prefix, strlen(prefix)) == 0


cdef inline bint take_text(Slice* rest, const char* prefix) noexcept nogil:
    if not starts_with(rest[0], prefix):
        return False
    rest[0] = after(rest[0], strlen(prefix))
    return True


cdef inline bint take_spaces(Slice* rest) noexcept nogil:
    cdef size_t size = 0
    while byte_at(rest[0], size) == c' ':
        size += 1
    rest[0] = after(rest[0], size)
    return size > 0


cdef inline Slice first_word(Slice text) noexcept nogil:
    return between(text.data, find_byte(text.data, text.data + text.size, c' '))


cdef inline Slice take_word(Slice* rest) noexcept nogil:
    """Return the text up to the next space, and move `rest` past that space."""
    cdef Slice word = first_word(rest[0])
    rest[0] = after(rest[0], word.size + 1)
    return word


cdef inline bint is_nil(Slice word) noexcept nogil:
    return word.size == 1 and word.data[0] == c'-'


cdef inline bint is_number(Slice word) noexcept nogil:
    return word.size and count_digits(word) == word.size


cdef inline bint is_among(Slice word, const char* words) noexcept nogil:
    """Whether the word, in any case, is one of `words`, each of which ends with a space."""
    cdef size_t size
    while words[0]:
        size = 0
        while words[size] != c' ':
            size += 1
        if size == word.size and strncasecmp(word.data, words, size) == 0:
            return True
        words += size + 1
    return False


cdef inline bint is_level(Slice word) noexcept nogil:
    if not 3 <= word.size <= 8 or (word.data[word.size - 1] | 0x20) not in b"eglnort":
        return False
    return (word.data[0] | 0x20) in b"acdefinstw" and count_letters(word) == word.size and is_among(
        word, b"err info warn crit trace debug error alert fatal emerg notice severe warning critical "
    )


cdef inline bint ends_with_level(Slice word) noexcept nogil:
    """Whether the word is like `info` or `daemon.info`, which F5 and BusyBox write before the tag."""
    cdef size_t letters = count_letters(word)
    return is_level(after(word, letters + 1) if byte_at(word, letters) == c'.' else word)


cdef inline bint starts_cef_or_leef(Slice text) noexcept nogil:
    if not (take_text(&text, b"CEF:") or take_text(&text, b"LEEF:")):
        return False
    take_spaces(&text)
    return is_digit(byte_at(text, 0))


cdef inline Slice mnemonic_of(Slice text) noexcept nogil:
    """The LINK-3-UPDOWN of a text that starts with Cisco's `%LINK-3-UPDOWN:`. Otherwise it is empty."""
    cdef size_t size = 0
    cdef bint has_severity = False
    cdef char byte
    if take_text(&text, b"%"):
        while True:
            byte = byte_at(text, size)
            if not (is_letter(byte) or is_digit(byte) or byte in b"-_"):
                break
            has_severity |= byte == c'-' and is_digit(byte_at(text, size + 1)) and byte_at(text, size + 2) == c'-'
            size += 1
    return first(text, size if has_severity else 0)


cdef inline bint is_program(Slice word) noexcept nogil:
    """Whether the word could name a program, and is not the start of JSON, pairs, a mnemonic or a [LEVEL]."""
    cdef size_t index
    if not 0 < word.size <= LONGEST_NAME or word.data[0] in b"%[":
        return False
    for index in range(word.size):
        if is_lower(word.data[index]):
            continue
        if <uint8_t>word.data[index] < c' ' or word.data[index] in b"\"'={},|":
            return False
    return True


cdef inline size_t count_of(Slice word, char low, char high) noexcept nogil:
    """How many of the word's bytes are in the range."""
    cdef size_t index, count = 0
    for index in range(word.size):
        count += low <= word.data[index] <= high
    return count


cdef inline bint is_capitalised(Slice word) noexcept nogil:
    """Whether the word is like `Login` or `Re-connecting`, as the first of a sentence is."""
    return is_upper(byte_at(word, 0)) and 1 + count_of(word, c'a', c'z') + count_of(word, c'-', c'-') == word.size


cdef inline bint is_numbered_name(Slice word) noexcept nogil:
    """Whether a word that could be a host is like `web1` or an IP address, and not like `3rd` or `1.5`."""
    if is_digit(byte_at(word, 0)):
        return count_of(word, c'.', c'.') >= 3 or count_of(word, c':', c':') > 0
    return count_of(word, c'0', c':') > 0


cdef inline bint is_host(Slice word) noexcept nogil:
    """Whether the word could be a host's name or address. Relays chain names with `@` and `/`."""
    cdef size_t index, colons = 0
    cdef bint is_shortened = False
    cdef char byte
    if word.size > 2 and word.data[0] == c'[' and word.data[word.size - 1] == c']':
        word = between(word.data + 1, word.data + word.size - 1)
        if find_byte(word.data, word.data + word.size, c':') == word.data + word.size:
            return False
    if not 0 < word.size <= LONGEST_NAME or word.data[0] in b"-.@/%":
        return False
    for index in range(word.size):
        byte = word.data[index]
        if is_letter(byte) or is_digit(byte) or byte in b"-.":
            continue
        if byte == c':':
            if not colons and index > 4:
                return False
            colons += 1
            is_shortened |= byte_at(word, index + 1) == c':'
        elif not (byte in b"_@/%" or <uint8_t>byte >= 0x80):
            return False
    if colons:  # An IPv6 or MAC address.
        return is_shortened or colons >= 5
    return not is_level(word)
