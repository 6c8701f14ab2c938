from logferry_native.core.memory cimport Scratch

cdef Scratch to_protobuf(bytes body)
