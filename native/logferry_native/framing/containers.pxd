# The framing stage that reads CRI and Docker logs.

from logferry_native.core.memory cimport Scratch
from logferry_native.framing.records cimport Joiner, Record


cdef class Containers(Joiner):
    cdef bint docker
    cdef Scratch scratch
    cdef int read_docker(self, Record* record) except -1 nogil
