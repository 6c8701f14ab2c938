"""Hash functions, through the C libraries that Python's hashlib and xxhash have loaded.

That needs no header and no further package. A build of either module may hide its library's symbols, so
FUNCTIONS has only those that were found, and the compiler calls Python for the rest.
"""

from libc.stdint cimport uint8_t, uint64_t
from posix.dlfcn cimport RTLD_NOW, dlopen, dlsym

from logferry_native.core.memory cimport between, take
from logferry_native.spl.nodes cimport Apply, define
from logferry_native.values.datum cimport BINARY, Datum, Scope, fail

import importlib.util
import os


cdef struct Digest:  # OpenSSL's MD5_Init and so on. Its EVP interface allocates for each value.
    int (*start)(void*) noexcept nogil
    int (*update)(void*, const char*, size_t) noexcept nogil
    int (*finish)(char*, void*) noexcept nogil
    size_t size


ctypedef uint64_t (*Xxh64)(const void*, size_t, uint64_t) noexcept nogil

cdef Digest md5_digest, sha1_digest, sha256_digest, sha512_digest


cdef void* symbol(str module, str name) except? NULL:
    """A symbol of an extension module, or of a library that it is linked to. The library is never unloaded."""
    cdef void* handle
    spec = importlib.util.find_spec(module)
    if spec is None:
        return NULL
    path, encoded = os.fsencode(spec.origin), name.encode()
    handle = dlopen(<const char*>path if spec.has_location else NULL, RTLD_NOW)
    return dlsym(handle, encoded) if handle else NULL


cdef Xxh64 xxh64 = <Xxh64>symbol("xxhash._xxhash", "XXH64")


cdef int give_digest(const Digest* digest, Scope* scope, Datum* x, Datum* out) except -1 nogil:
    cdef uint64_t[64] state  # The largest, SHA512_CTX, has 216 bytes.
    cdef char* to = take(scope.arena, digest.size)
    if not (digest.start(state) and digest.update(state, x.text.data, x.text.size) and digest.finish(to, state)):
        fail(b"OpenSSL could not compute a digest")
    out.type, out.text = BINARY, between(to, to + digest.size)
    return 0


cdef int md5(Scope* scope, Datum* x, int count, Datum* out) except -1 nogil:
    return give_digest(&md5_digest, scope, x, out)


cdef int sha1(Scope* scope, Datum* x, int count, Datum* out) except -1 nogil:
    return give_digest(&sha1_digest, scope, x, out)


cdef int sha256(Scope* scope, Datum* x, int count, Datum* out) except -1 nogil:
    return give_digest(&sha256_digest, scope, x, out)


cdef int sha512(Scope* scope, Datum* x, int count, Datum* out) except -1 nogil:
    return give_digest(&sha512_digest, scope, x, out)


cdef int xxhash64(Scope* scope, Datum* x, int count, Datum* out) except -1 nogil:
    cdef uint64_t number = xxh64(x.text.data, x.text.size, 0)
    cdef char* to = take(scope.arena, 8)
    cdef int index
    for index in range(8):
        to[index] = <uint8_t>(number >> (56 - 8 * index))
    out.type, out.text = BINARY, between(to, to + 8)
    return 0


cdef int add_digest(str name, Apply function, Digest* digest, size_t size) except -1:
    cdef void** functions = <void**>digest
    for index, step in enumerate(("Init", "Update", "Final")):
        functions[index] = symbol("_hashlib", f"{name.upper()}_{step}")
    digest.size = size
    if digest.start and digest.update and digest.finish:
        FUNCTIONS[name] = define(function, "y")
    return 0


FUNCTIONS = {}
add_digest("md5", md5, &md5_digest, 16)
add_digest("sha1", sha1, &sha1_digest, 20)
add_digest("sha256", sha256, &sha256_digest, 32)
add_digest("sha512", sha512, &sha512_digest, 64)
if xxh64:
    FUNCTIONS["xxhash64"] = define(xxhash64, "y")
