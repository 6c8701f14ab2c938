"""The names in include_keys, exclude_keys and prefix, where %{field} stands for a field's value."""

cimport cython
from libc.string cimport memcmp, memcpy

from logferry_native.core.keys cimport add_key, find_key, free_keys, name_of
from logferry_native.core.memory cimport Buffer, append, arena_free, between, keep, take, view
from logferry_native.core.rows cimport Field, find_field, value_of

import re

cdef object REFERENCE = re.compile(r"(%\{[^}]+\})")


@cython.final
cdef class Names:
    def __cinit__(self, names):
        cdef Slice text
        self.expanded, self.fields = Scratch(), []
        templates = [REFERENCE.split(name) for name in names]
        self.parts = <TemplatePart*>take(&self.arena, sum(map(len, templates)) * sizeof(TemplatePart))
        for pieces in templates:
            for index, piece in enumerate(pieces):
                encoded = piece.encode()
                text = view(encoded)
                if len(pieces) == 1:
                    add_key(&self.fixed, text)
                    continue
                keep(&self.arena, &text)
                self.parts[self.part_count] = TemplatePart(text, -1, index == len(pieces) - 1)
                self.part_count += 1
                self.fields.append(piece[2:-1].strip("[]") if index % 2 else None)

    def __dealloc__(self):
        free_keys(&self.fixed)
        arena_free(&self.arena)

    cdef int bind(self, Batch batch) except -1:
        for index, field in enumerate(self.fields):
            self.parts[index].key = -1 if field is None else batch.key_of(field)
        return 0

    cdef int expand(self, const Row* row) except -1 nogil:
        cdef Buffer* out = &self.expanded.buffer
        cdef size_t index, start = 0, size = 0
        cdef const Field* field
        cdef Slice text
        out.size = 0
        for index in range(self.part_count):
            if out.size == start:
                append(out, &size, sizeof(size))
            field = find_field(row, self.parts[index].key)
            text = value_of(field).text if field else self.parts[index].text
            append(out, text.data, text.size)
            if self.parts[index].is_last:
                size = out.size - start - sizeof(size)
                memcpy(out.data + start, &size, sizeof(size))
                start = out.size
        return 0

    cdef bint holds(self, Slice name) noexcept nogil:
        cdef const Buffer* expanded = &self.expanded.buffer
        cdef size_t at = 0, size
        while at < expanded.size:
            memcpy(&size, expanded.data + at, sizeof(size))
            at += sizeof(size) + size
            if size == name.size and memcmp(expanded.data + at - size, name.data, size) == 0:
                return True
        return find_key(&self.fixed, name) >= 0

    cdef Slice only(self) noexcept nogil:
        """Return the expanded name, when the list has exactly one."""
        cdef const Buffer* expanded = &self.expanded.buffer
        if self.fixed.count:
            return name_of(&self.fixed, 0)
        return between(expanded.data + sizeof(size_t), expanded.data + expanded.size)
