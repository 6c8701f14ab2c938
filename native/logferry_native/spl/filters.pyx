"""Finds the events that a program dropped because a condition was null."""

cimport cython
from libc.string cimport memset

from logferry_native.core.memory cimport Scratch, reserve
from logferry_native.core.rows cimport event_number_of
from logferry_native.events.batch cimport Batch
from logferry_native.spl.nodes cimport ExprNode, evaluate_child
from logferry_native.values.datum cimport Datum, Scope, make_truth


@cython.final
cdef class Undecided:
    cdef Scratch memory
    cdef char* marks  # one for each event number
    cdef size_t size, marked

    def __cinit__(self):
        self.memory = Scratch()

    def start(self, size_t events):
        self.marks, self.size, self.marked = reserve(&self.memory.buffer, events + 1), events, 0
        memset(self.marks, 0, events)

    cdef void set(self, size_t number, bint mark) noexcept nogil:
        if number < self.size:
            self.marked += mark - self.marks[number]
            self.marks[number] = mark

    def count_dropped(self, outputs, failed):
        cdef Batch output
        cdef size_t index
        if self.marked:
            for output in outputs:
                for index in range(len(output)):
                    self.set(event_number_of(&output.rows[index]), False)
            for index in failed:
                self.set(index, False)
        return self.marked


@cython.final
cdef class Condition(ExprNode):
    cdef Undecided undecided

    def __cinit__(self, condition, Undecided undecided not None):
        self.adopt([condition])
        self.undecided = undecided

    cdef int evaluate(self, Scope* scope, Datum* out) except -1 nogil:
        evaluate_child(self, 0, scope, out)
        if not make_truth(out):
            self.undecided.set(event_number_of(&scope.row), True)
        return 0
