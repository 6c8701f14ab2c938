"""Loading PCRE2, which is bound at run time."""

import os
import shutil
import subprocess
import sys

import pytest

COMPILE_TWICE = """
from logferry_native.values.regex import Regex

for _ in range(2):
    try:
        Regex("a")
    except ValueError as error:
        print(error)
"""


@pytest.mark.skipif(not shutil.which("cc"), reason="the stub library needs a C compiler")
def test_a_library_that_lacks_a_function_is_refused_each_time(tmp_path):
    (tmp_path / "stub.c").write_text("void *pcre2_compile_8(void) { return 0; }\n")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", "libpcre2-8.so.0", "stub.c"], cwd=tmp_path, check=True)
    library_path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("LD_LIBRARY_PATH")]))
    result = subprocess.run(
        [sys.executable, "-c", COMPILE_TWICE],
        env={**os.environ, "LD_LIBRARY_PATH": library_path},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("libpcre2-8.so.0 has no function pcre2_jit_compile_8; upgrade") == 2
