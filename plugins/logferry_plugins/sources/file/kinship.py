"""When equal content shows that a file holds a generation of another name.

Alone it does not: logs share banners, and two jobs may write the same lines. In doubt a file is new, since
that repeats a few lines at worst.
"""

from logferry_plugins.sources.file.generation import Generation
from logferry_plugins.sources.file.names import family_of, rotated_before_extension
from logferry_plugins.sources.file.scan import Found

LONGEST_COINCIDENCE = 64 << 10


def is_rotation_of_another(found: Found, generation: Generation) -> bool:
    return family_of(found.log) != family_of(generation.log) and found.log != found.path.removesuffix(".gz")


def is_no_coincidence(found: Found, generation: Generation, equal_length: int) -> bool:
    return (
        family_of(found.log) == family_of(generation.log)
        or rotated_before_extension(found.log) == generation.log
        # gzip and `cp -p` keep the time.
        or (found.modified, equal_length) == (generation.modified, generation.fingerprint.length)
        or equal_length >= LONGEST_COINCIDENCE
    )
