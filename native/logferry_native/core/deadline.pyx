"""Ends the process some time after a signal, even if a plugin holds the GIL, so that no Python code can run."""

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from posix.signal cimport sigaction, sigaction_t, sigemptyset
from posix.unistd cimport _exit, alarm, write

import faulthandler
import signal

cdef extern from "<string.h>" nogil:
    size_t strnlen(const char* text, size_t limit)

cdef enum:  # The layout of logferry.state.call_marks.
    SLOT_SIZE = 128
    NAME_AT = 40

ctypedef void (*Handler)(int) noexcept nogil

cdef sigaction_t[32] previous
cdef unsigned int seconds = 0
cdef Py_buffer marks_view
cdef const unsigned char* marks = NULL
cdef size_t marks_size = 0


cdef inline void say(const char* text, size_t limit) noexcept nogil:
    cdef ssize_t ignored = write(2, text, strnlen(text, limit))


cdef void on_stop(int number) noexcept nogil:
    global seconds
    if seconds:
        alarm(seconds)
        seconds = 0
    (<Handler>previous[number].sa_handler)(number)


cdef void on_alarm(int number) noexcept nogil:
    cdef size_t slot
    cdef const unsigned char* mark
    say(b"logferry: error: the agent did not stop in time, so it exits now; its threads were at the lines above\n", 200)
    for slot in range(marks_size // SLOT_SIZE):
        mark = marks + slot * SLOT_SIZE
        if mark[0] | mark[1] | mark[2] | mark[3]:
            say(b"logferry: error: ", 200)
            say(<const char*>mark + NAME_AT, SLOT_SIZE - NAME_AT)
            say(b" was still busy\n", 200)
    _exit(1)


def exit_after(numbers, unsigned int delay):
    global seconds
    cdef sigaction_t action
    cdef int number
    seconds = delay
    for number in numbers:
        if not 0 < number < 32 or not callable(signal.getsignal(number)):
            raise ValueError("the signal must have a handler in Python")
        sigaction(number, NULL, &previous[number])
        action = previous[number]
        action.sa_handler = on_stop
        sigaction(number, &action, NULL)
    action.sa_handler, action.sa_flags = on_alarm, 0
    sigemptyset(&action.sa_mask)
    sigaction(signal.SIGALRM, &action, NULL)
    faulthandler.register(signal.SIGALRM, 2, chain=True)


def name_busy_transforms_from(memory):
    global marks, marks_size
    marks_size = 0
    PyBuffer_Release(&marks_view)
    PyObject_GetBuffer(memory, &marks_view, PyBUF_SIMPLE)  # a typed memoryview would add 130 KB of code
    marks = <const unsigned char*>marks_view.buf
    marks_size = marks_view.len
