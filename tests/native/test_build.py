import os
from pathlib import Path

from logferry_native.events import batch


def test_the_kernels_under_test_are_sanitized_just_when_that_is_asked_for():
    assert (b"__asan_report" in Path(batch.__file__).read_bytes()) == bool(
        os.environ.get("LOGFERRY_SANITIZE")
    )
