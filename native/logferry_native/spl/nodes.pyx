"""An expression is a tree of these nodes. A tree belongs to one thread at a time."""

cimport cython
from libc.stdlib cimport free

from logferry_native.core.keys cimport find_key
from logferry_native.core.memory cimport between, keep, resize, take, view
from logferry_native.core.rows cimport NUMBER, Field, Value, find_field, value_of
from logferry_native.events.ids cimport EVENT_ID_SIZE, put_event_id
from logferry_native.events.objects cimport from_python, to_python
from logferry_native.values.datum cimport (
    BINARY, STRING, UNKNOWN, UNORDERED, compare, give_null, give_text, give_truth, load, make_integer,
    make_number, make_text, make_truth, store,
)

from logferry_native.values.datum import EventFailed


@cython.no_gc
cdef class ExprNode:
    def __cinit__(self):
        self.children, self.depth, self.size = (), 1, 1

    def __dealloc__(self):
        free(self.child)

    cdef int adopt(self, children) except -1:
        self.children = tuple(children)
        self.child = <void**>resize(self.child, len(self.children) * sizeof(void*))
        for index, node in enumerate(self.children):
            if not isinstance(node, ExprNode):
                raise TypeError("a node's children are nodes")
            self.child[index] = <void*>node
            self.depth = max(self.depth, (<ExprNode>node).depth + 1)
            self.size += (<ExprNode>node).size
        self.child_count = len(self.children)
        return 0

    cdef int bind(self, Store store) except -1:
        """Prepare for rows that use this store's keys, and for results that go into it."""
        for node in self.children:
            (<ExprNode>node).bind(store)
        return 0

    cdef int evaluate(self, Scope* scope, Datum* out) except -1 nogil:
        return give_null(out)


@cython.final
cdef class Literal(ExprNode):
    cdef Store owner
    cdef Datum datum, bound

    def __cinit__(self, value, *, bint is_number=False):
        cdef Value kept
        self.owner = Store()
        from_python(&self.owner.rows.arena, value, &kept)
        if is_number:
            kept.kind = NUMBER
        load(kept, &self.datum)

    cdef int bind(self, Store store) except -1:
        self.bound = self.datum
        return keep(&store.rows.arena, &self.bound.text)  # a batch may outlive the tree

    cdef int evaluate(self, Scope* scope, Datum* out) except -1 nogil:
        out[0] = self.bound
        return 0


@cython.final
cdef class FieldValue(ExprNode):
    cdef bytes name
    cdef int key

    def __cinit__(self, str name not None):
        self.name, self.key = name.encode(), -1

    cdef int bind(self, Store store) except -1:
        self.key = find_key(store.keys, view(self.name))
        return 0

    cdef int evaluate(self, Scope* scope, Datum* out) except -1 nogil:
        cdef const Field* field = find_field(&scope.row, self.key)
        if not field:
            return give_null(out)
        load(value_of(field), out)
        return 0


@cython.final
cdef class Logic(ExprNode):
    """AND, or OR, in three-valued logic. It stops at the first operand that settles it."""

    cdef bint settles

    def __cinit__(self, operands, *, bint is_or):
        self.adopt(operands)
        self.settles = is_or

    cdef int evaluate(self, Scope* scope, Datum* out) except -1 nogil:
        cdef bint unknown = False
        cdef int index
        for index in range(self.child_count):
            evaluate_child(self, index, scope, out)
            if not make_truth(out):
                unknown = True
            elif out.integer == self.settles:
                return 0
        return give_null(out) if unknown else give_truth(out, not self.settles)


@cython.final
cdef class IsNull(ExprNode):
    def __cinit__(self, operand):
        self.adopt([operand])

    cdef int evaluate(self, Scope* scope, Datum* out) except -1 nogil:
        evaluate_child(self, 0, scope, out)
        return give_truth(out, out.type == UNKNOWN)


@cython.final
cdef class Compare(ExprNode):
    """True if the subject stands in this relation to any of the others."""

    cdef bint[3] accepts  # less, equal, greater

    def __cinit__(self, str operator not None, subject, others):
        self.adopt([subject, *others])
        for index, sign in enumerate("<=>"):
            self.accepts[index] = sign != "=" if operator == "!=" else sign in operator

    cdef int evaluate(self, Scope* scope, Datum* out) except -1 nogil:
        cdef Datum subject
        cdef bint unknown = False
        cdef int index, order
        evaluate_child(self, 0, scope, &subject)
        for index in range(1, self.child_count):
            evaluate_child(self, index, scope, out)
            order = compare(&subject, out)
            if order == UNORDERED:
                unknown = True
            elif self.accepts[order + 1]:
                return give_truth(out, True)
        return give_null(out) if unknown else give_truth(out, False)


@cython.final
cdef class Case(ExprNode):
    """Conditions and results in turn, and perhaps a last result for when none holds."""

    def __cinit__(self, parts):
        self.adopt(parts)

    cdef int evaluate(self, Scope* scope, Datum* out) except -1 nogil:
        cdef int index = 0
        while index + 1 < self.child_count:
            evaluate_child(self, index, scope, out)
            if make_truth(out) and out.integer:
                return evaluate_child(self, index + 1, scope, out)
            index += 2
        return evaluate_child(self, index, scope, out) if index < self.child_count else give_null(out)


@cython.final
cdef class Coalesce(ExprNode):
    def __cinit__(self, operands):
        self.adopt(operands)

    cdef int evaluate(self, Scope* scope, Datum* out) except -1 nogil:
        cdef int index
        give_null(out)
        for index in range(self.child_count):
            evaluate_child(self, index, scope, out)
            if out.type != UNKNOWN:
                break
        return 0


cdef class Call(ExprNode):
    """A function that is null if an argument is null, or cannot be converted.

    `takes` has a letter for each argument: t text, y bytes, n number, i integer, b truth, a anything.
    The last letter also stands for any further arguments.
    """

    @property
    def arguments(self):
        return [(node, chr(self.takes[index])) for index, node in enumerate(self.children)]

    cdef int prepare(self, arguments, str takes) except -1:
        if len(arguments) > MAX_ARGUMENTS:
            raise ValueError(f"a function takes at most {MAX_ARGUMENTS} arguments")
        self.adopt(arguments)
        for index in range(self.child_count):
            self.takes[index] = ord(takes[min(index, len(takes) - 1)])
        return 0

    cdef int evaluate(self, Scope* scope, Datum* out) except -1 nogil:
        cdef Datum[MAX_ARGUMENTS] arguments
        cdef Datum* argument
        cdef char wanted
        cdef int index
        for index in range(self.child_count):
            argument, wanted = &arguments[index], self.takes[index]
            evaluate_child(self, index, scope, argument)
            if argument.type == UNKNOWN:
                return give_null(out)
            if wanted == c't' or wanted == c'y':
                make_text(scope, argument)
                argument.type = STRING if wanted == c't' else BINARY
            elif wanted != c'a' and not (
                make_number(argument) if wanted == c'n'
                else make_integer(argument) if wanted == c'i' else make_truth(argument)
            ):
                return give_null(out)
        scope.scratch.size = 0
        return self.apply(scope, arguments, out)

    cdef int apply(self, Scope* scope, Datum* arguments, Datum* out) except -1 nogil:
        return self.function(scope, arguments, self.child_count, out) if self.function else give_null(out)


cdef class Function:
    def __call__(self, *arguments):
        cdef Call call = Call()
        if not self.least <= len(arguments) <= self.most:
            raise ValueError(f"it takes {self.least} to {self.most} arguments")
        call.prepare(arguments, self.takes)
        call.function = self.function
        return call


cdef Function define(Apply function, str takes):
    """Define a function.

    `takes` is as for Call; a final ? makes the last argument optional, and a final + lets it repeat.
    """
    cdef Function defined = Function()
    defined.function, defined.takes = function, takes.rstrip("?+")
    defined.least = len(defined.takes) - (1 if takes.endswith("?") else 0)
    defined.most = MAX_ARGUMENTS if takes.endswith("+") else len(defined.takes)
    return defined


@cython.final
cdef class PythonCall(Call):
    cdef object python_function
    cdef str name

    def __cinit__(self, str name not None, function, arguments, str takes="a"):
        self.name, self.python_function = name, function
        self.prepare(arguments, takes)

    cdef int apply(self, Scope* scope, Datum* arguments, Datum* out) except -1 nogil:
        with gil:
            return self.call(scope, arguments, out)

    cdef int call(self, Scope* scope, Datum* arguments, Datum* out) except -1:
        cdef Value value
        given = []
        for index in range(self.child_count):
            store(scope, &arguments[index], &value)
            given.append(to_python(value))
        try:
            from_python(scope.arena, self.python_function(*given), &value)
        except Exception as error:
            raise EventFailed(f"{self.name}(): {type(error).__name__}: {error}") from None
        load(value, out)
        return 0


@cython.final
cdef class EventId(ExprNode):
    cdef int evaluate(self, Scope* scope, Datum* out) except -1 nogil:
        cdef char* to = take(scope.arena, EVENT_ID_SIZE)
        put_event_id(to, &scope.row.meta)
        give_text(out, between(to, to + EVENT_ID_SIZE))
        return 0
