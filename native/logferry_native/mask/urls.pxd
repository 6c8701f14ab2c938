# Finds the passwords of URLs.

from logferry_native.core.memory cimport Slice
from logferry_native.mask.decoding cimport View

cdef Slice find_url_password(const View* view, const char* at) noexcept nogil
