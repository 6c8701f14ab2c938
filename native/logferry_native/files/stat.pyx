"""Finds which of many paths changed, without Python's cost for each stat, and reads a file's creation time.
"""

cimport cython
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcmp, memset, strlen
from posix.stat cimport stat, struct_stat

from logferry_native.core.memory cimport Scratch, append, reserve

import os
import threading


cdef extern from *:
    """
    #include <fcntl.h>
    #include <sys/stat.h>
    static int64_t lf_created_ns(int descriptor) {
    #ifdef STATX_BTIME
        struct statx status;
        if (statx(descriptor, "", AT_EMPTY_PATH, STATX_BTIME, &status) == 0 && status.stx_mask & STATX_BTIME)
            return status.stx_btime.tv_sec * INT64_C(1000000000) + status.stx_btime.tv_nsec;
    #endif
        return 0;
    }
    """
    int64_t lf_created_ns(int descriptor)


def created_ns(int descriptor):
    return lf_created_ns(descriptor)


cdef struct FileStat:  # All zero if stat fails for the path.
    uint64_t inode
    int64_t size
    int64_t changed_ns


@cython.final
cdef class Sweep:
    cdef object lock
    cdef Scratch paths  # each ends in a NUL
    cdef Scratch previous
    cdef size_t count

    def __cinit__(self, entries):
        cdef FileStat current
        cdef bytes encoded
        self.lock, self.paths, self.previous = threading.Lock(), Scratch(), Scratch()
        for path, inode, size, changed_ns in entries:
            encoded = os.fsencode(path)
            if b"\0" in encoded:
                raise ValueError("a path holds a NUL")
            current = FileStat(inode, size, changed_ns)
            append(&self.paths.buffer, <const char*>encoded, len(encoded) + 1)
            append(&self.previous.buffer, &current, sizeof(current))
            self.count += 1

    def changed(self):
        cdef Scratch scratch = Scratch()
        cdef size_t* found = <size_t*>reserve(&scratch.buffer, self.count * sizeof(size_t))
        cdef FileStat* previous = <FileStat*>self.previous.buffer.data
        cdef const char* path = self.paths.buffer.data
        cdef size_t index, count = 0
        cdef struct_stat status
        cdef FileStat current
        with self.lock:
            with nogil:
                for index in range(self.count):
                    memset(&current, 0, sizeof(current))
                    if stat(path, &status) == 0:
                        current.inode, current.size = status.st_ino, status.st_size
                        current.changed_ns = <int64_t>status.st_ctim.tv_sec * 1_000_000_000 + status.st_ctim.tv_nsec
                    if memcmp(&current, &previous[index], sizeof(current)):
                        previous[index] = current
                        found[count] = index
                        count += 1
                    path += strlen(path) + 1
        return [found[index] for index in range(count)]
