"""Takes each event through several commands at once, so that a batch keeps only the last one's fields."""

cimport cython
from cpython.ref cimport PyObject
from libc.string cimport memmove

from logferry_native.core.memory cimport Scratch, append
from logferry_native.core.rows cimport Field, Row, Rows, Store, add_row
from logferry_native.events.batch cimport Batch
from logferry_native.spl.commands.base cimport Command
from logferry_native.values.datum cimport Scope

from logferry_native.spl.commands.base import Extend, Where
from logferry_native.spl.commands.parse import ParseRegex
from logferry_native.spl.commands.reshape import Reshape


def can_chain(operation):
    return isinstance(operation, (Extend, ParseRegex, Reshape, Where))


cdef inline void keep_only(Rows* out, Row* row, Field* start, Field* end) noexcept nogil:
    """Take back the room for fields that was used since it was `start` to `end`, except for the row's."""
    if out.fields + out.field_room != end:  # The fields have moved on to another block.
        return
    if start <= row.fields < out.fields:
        row.fields = <Field*>memmove(start, row.fields, row.count * sizeof(Field))
        start += row.count
    out.fields, out.field_room = start, end - start


@cython.final
cdef class Chain(Command):
    cdef tuple commands
    cdef Scratch pointers  # to the commands, for use without the GIL
    cdef size_t gave_up

    def __cinit__(self, commands):
        cdef PyObject* pointer
        self.commands, self.pointers = tuple(commands), Scratch()
        for command in self.commands:
            if not can_chain(command):
                raise TypeError(f"{type(command).__name__} cannot be chained")
            pointer = <PyObject*>command
            append(&self.pointers.buffer, &pointer, sizeof(pointer))

    def run(self, Batch batch not None):
        self.gave_up = 0
        events, failures, _ = Command.run(self, batch)
        return events, failures, self.gave_up

    cdef int bind(self, Store store) except -1:
        for command in self.commands:
            (<Command>command).bind(store)
        return 0

    cdef int process(self, Scope* scope, const Row* row, Rows* out) except -1 nogil:
        cdef PyObject** commands = <PyObject**>self.pointers.buffer.data
        cdef Field* start = out.fields
        cdef Field* end = start + out.field_room
        cdef size_t index, before = out.count
        cdef Row latest = row[0]
        for index in range(self.pointers.buffer.size // sizeof(PyObject*)):
            scope.row, scope.gave_up = latest, False
            (<Command>commands[index]).process(scope, &latest, out)
            self.gave_up += scope.gave_up
            if out.count == before:
                latest.count = 0
                keep_only(out, &latest, start, end)
                return 0
            latest, out.count = out.items[before], before
        keep_only(out, &latest, start, end)
        return add_row(out, &latest)
