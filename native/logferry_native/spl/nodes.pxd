# The base classes of expression nodes and functions.

from logferry_native.core.rows cimport Store
from logferry_native.values.datum cimport Datum, Scope

cdef enum:
    MAX_ARGUMENTS = 64

ctypedef int (*Apply)(Scope* scope, Datum* arguments, int count, Datum* out) except -1 nogil


cdef class ExprNode:
    cdef tuple children
    cdef void** child  # Pointers to `children`, for use without the GIL.
    cdef int child_count
    cdef readonly int depth
    cdef readonly double size  # in nodes, counting a shared one each time
    cdef int adopt(self, children) except -1
    cdef int bind(self, Store store) except -1
    cdef int evaluate(self, Scope* scope, Datum* out) except -1 nogil


cdef class Call(ExprNode):
    cdef char[65] takes
    cdef Apply function
    cdef int prepare(self, arguments, str takes) except -1
    cdef int apply(self, Scope* scope, Datum* arguments, Datum* out) except -1 nogil


cdef class Function:
    cdef Apply function
    cdef str takes
    cdef readonly int least, most


cdef Function define(Apply function, str takes)


cdef inline int evaluate_child(ExprNode node, int index, Scope* scope, Datum* out) except -1 nogil:
    return (<ExprNode>node.child[index]).evaluate(scope, out)
