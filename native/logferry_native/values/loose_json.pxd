# Lets paths and functions read all the text that parse-json reads, such as JSON with NaN in it.

from logferry_native.core.memory cimport Slice, contents, keep
from logferry_native.json.reader cimport JsonReader, open_reader
from logferry_native.json.repair cimport repair_json
from logferry_native.values.datum cimport Scope


cdef inline bint repair_text(Scope* scope, Slice* text) except -1 nogil:
    """Point `text` at a repaired copy, if it starts like a map or a list and needs one. Returns whether."""
    cdef JsonReader reader
    if not (open_reader(&reader, text[0], c'{') or open_reader(&reader, text[0], c'[')):
        return False
    if not repair_json(scope.scratch, text[0]):
        return False
    text[0] = contents(scope.scratch)
    keep(scope.arena, text)
    scope.scratch.size = 0
    return True
