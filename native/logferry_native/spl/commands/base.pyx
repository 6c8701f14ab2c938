"""What every command of the language shares, and the two that evaluate expressions."""

cimport cython
from libc.stdint cimport uint32_t

from logferry_native.core.memory cimport Scratch, append
from logferry_native.core.rows cimport (
    Value, add_row, drop_row, end_row, event_number_of, fill_from, remove_field, set_field,
)
from logferry_native.events.batch cimport derive, seal
from logferry_native.events.objects cimport key_for
from logferry_native.spl.nodes cimport ExprNode, evaluate_child
from logferry_native.values.datum cimport UNKNOWN, Datum, make_truth, store
from logferry_native.values.regex cimport GAVE_UP, must_match

import time

from logferry_native.values.datum import EventFailed


cdef class Command:
    def run(self, Batch batch not None):
        cdef Store output = derive(batch)
        cdef Rows* out = &output.rows
        cdef Scratch scratch = Scratch()
        cdef size_t index = 0, before = 0, gave_up = 0
        cdef Scope scope
        failures = {}
        scope.arena, scope.scratch, scope.now = &out.arena, &scratch.buffer, time.time_ns()
        self.bind(output)
        while index < batch.count:
            try:
                with nogil:
                    while index < batch.count:
                        scope.row, scope.gave_up, before = batch.rows[index], False, out.count
                        self.process(&scope, &batch.rows[index], out)
                        gave_up += scope.gave_up
                        index += 1
            except EventFailed as failure:
                drop_row(out)
                out.count = before
                failures[event_number_of(&batch.rows[index])] = str(failure)
                index += 1
        return seal(output), failures, gave_up

    cdef int bind(self, Store store) except -1:
        """Prepare for one batch. The store has its keys, and takes the result."""
        return 0

    cdef int process(self, Scope* scope, const Row* row, Rows* out) except -1 nogil:
        return add_row(out, row)


@cython.final
cdef class Where(Command):
    cdef ExprNode condition

    def __cinit__(self, ExprNode condition not None):
        self.condition = condition

    cdef int bind(self, Store store) except -1:
        return self.condition.bind(store)

    cdef int process(self, Scope* scope, const Row* row, Rows* out) except -1 nogil:
        cdef Datum result
        self.condition.evaluate(scope, &result)
        if scope.gave_up:
            must_match(GAVE_UP)
        return add_row(out, row) if make_truth(&result) and result.integer else 0


@cython.final
cdef class Extend(Command):
    cdef list names
    cdef ExprNode values
    cdef Scratch keys
    cdef bint alone

    def __cinit__(self, assignments, *, bint alone=False):
        self.alone = alone
        self.names, self.values, self.keys = [name for name, _ in assignments], ExprNode(), Scratch()
        self.values.adopt([value for _, value in assignments])

    cdef int bind(self, Store store) except -1:
        cdef uint32_t key
        self.keys.buffer.size = 0
        for name in self.names:
            key = key_for(&store.rows.keys, name)
            append(&self.keys.buffer, &key, sizeof(key))
        return self.values.bind(store)

    cdef int process(self, Scope* scope, const Row* row, Rows* out) except -1 nogil:
        cdef const uint32_t* keys = <const uint32_t*>self.keys.buffer.data
        cdef Datum result
        cdef Value value
        cdef int index
        if not self.alone:
            fill_from(out, row, -1)
        for index in range(self.values.child_count):
            if not self.alone:  # Each assignment sees the results of those before it.
                scope.row.fields, scope.row.count = out.fields, out.field_count
            evaluate_child(self.values, index, scope, &result)
            if result.type == UNKNOWN:
                remove_field(out, keys[index])
            else:
                store(scope, &result, &value)
                set_field(out, keys[index], value)
        return end_row(out, &row.meta)
