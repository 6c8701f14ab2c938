"""Functions that match text: regexes, kv, and addresses."""

cimport cython
from libc.stdint cimport uint8_t

from logferry_native.core.memory cimport Arena, Slice, arena_free, between, keep, take, view
from logferry_native.core.rows cimport Value
from logferry_native.core.text cimport make_utf8
from logferry_native.parse.kv.tokenizer cimport Cursor, Tokenizer
from logferry_native.spl.nodes cimport Call, define
from logferry_native.values.addresses cimport Network, is_mapped_ipv4, read_address, read_network, within
from logferry_native.values.datum cimport (
    STRING, Datum, Scope, add_to_scratch, check_growth, give_integer, give_null, give_scratch, give_text,
    give_truth,
)
from logferry_native.values.regex cimport MATCHED, NO_MATCH, Match, Regex, after_match, group_of, must_match


@cython.final
cdef class RegexLike(Call):
    cdef Regex regex

    def __cinit__(self, text, Regex regex not None):
        self.prepare([text], "t")
        self.regex = regex

    cdef int apply(self, Scope* scope, Datum* x, Datum* out) except -1 nogil:
        cdef bint is_ascii = make_utf8(scope.arena, &x.text)
        cdef Slice found
        return give_truth(out, must_match(self.regex.search(x.text, x.text.data, &found, is_ascii)))


@cython.final
cdef class RegexExtract(Call):
    cdef Regex regex
    cdef int group
    cdef public size_t misses

    def __cinit__(self, text, Regex regex not None, int group):
        if not 0 <= group <= regex.groups:
            raise ValueError(f"the pattern has no group {group}")
        self.prepare([text], "t")
        self.regex, self.group = regex, group

    cdef int apply(self, Scope* scope, Datum* x, Datum* out) except -1 nogil:
        cdef bint is_ascii = make_utf8(scope.arena, &x.text)
        cdef Slice found
        cdef Match match = self.regex.search(x.text, x.text.data, &found, is_ascii)
        if match != MATCHED:
            self.misses += match == NO_MATCH
            scope.gave_up |= match != NO_MATCH
            return give_null(out)
        found = group_of(self.regex, x.text, self.group)
        return give_text(out, found) if found.data else give_null(out)


cdef struct ReplacementPart:
    Slice text
    int group  # or -1


@cython.final
cdef class RegexReplace(Call):
    cdef Regex regex
    cdef Arena arena
    cdef ReplacementPart* parts
    cdef size_t part_count, replacement_size

    def __cinit__(self, text, Regex regex not None, list replacement not None):
        self.prepare([text], "t")
        self.regex, self.part_count = regex, len(replacement)
        self.parts = <ReplacementPart*>take(&self.arena, self.part_count * sizeof(ReplacementPart))
        for index, part in enumerate(replacement):
            if isinstance(part, int) and not 0 <= part <= regex.groups:
                raise ValueError(f"the pattern has no group {part}")
            encoded = b"" if isinstance(part, int) else part.encode()
            self.parts[index] = ReplacementPart(view(encoded), part if isinstance(part, int) else -1)
            keep(&self.arena, &self.parts[index].text)
            self.replacement_size += len(encoded)

    def __dealloc__(self):
        arena_free(&self.arena)

    cdef int apply(self, Scope* scope, Datum* x, Datum* out) except -1 nogil:
        cdef bint is_ascii = make_utf8(scope.arena, &x.text)
        cdef const char* end = x.text.data + x.text.size
        cdef const char* copied = x.text.data
        cdef const char* at = copied
        cdef const ReplacementPart* part
        cdef size_t index
        cdef Slice found
        while at <= end and must_match(self.regex.search(x.text, at, &found, is_ascii)):
            add_to_scratch(scope, between(copied, found.data))
            for index in range(self.part_count):
                part = &self.parts[index]
                add_to_scratch(scope, part.text if part.group < 0 else group_of(self.regex, x.text, part.group))
            check_growth(scope, x.text.size + self.replacement_size)
            copied, at = found.data + found.size, after_match(x.text, found)
        if at == x.text.data:
            return give_text(out, x.text)
        add_to_scratch(scope, between(copied, end))
        return give_scratch(scope, out, STRING)


@cython.final
cdef class HasPairs(Call):
    cdef Tokenizer tokenizer

    def __cinit__(self, text, Tokenizer tokenizer not None):
        self.prepare([text], "a")
        self.tokenizer = tokenizer

    cdef int apply(self, Scope* scope, Datum* x, Datum* out) except -1 nogil:
        cdef Cursor cursor
        cdef Slice key
        cdef Value value
        if x.type != STRING:
            return give_truth(out, False)
        self.tokenizer.start(&cursor, scope.arena, x.text)
        return give_truth(out, self.tokenizer.next_pair(&cursor, scope.arena, &key, &value))


cdef int cidr_match(Scope* scope, Datum* x, int count, Datum* out) except -1 nogil:
    cdef Network network
    cdef uint8_t[16] address
    if not read_network(x[0].text, &network) or not read_address(x[1].text, address):
        return give_null(out)
    return give_truth(out, within(address, &network))


cdef int is_ip(Scope* scope, Datum* x, int count, Datum* out) except -1 nogil:
    cdef uint8_t[16] address
    return give_truth(out, read_address(x.text, address))


cdef int ip_version(Scope* scope, Datum* x, int count, Datum* out) except -1 nogil:
    cdef uint8_t[16] address
    if not read_address(x.text, address):
        return give_null(out)
    return give_integer(out, 4 if is_mapped_ipv4(address) else 6)


FUNCTIONS = {
    "cidr_match": define(cidr_match, "tt"),
    "ip_version": define(ip_version, "t"),
    "is_ip": define(is_ip, "t"),
}
