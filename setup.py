"""Builds the native kernels. LOGFERRY_SANITIZE=1 adds AddressSanitizer and UBSan."""

import os

from Cython.Build import cythonize
from setuptools import Extension, setup

SANITIZE = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
sanitized = bool(os.environ.get("LOGFERRY_SANITIZE"))

kernels = Extension(
    "*",
    ["native/logferry_native/*.pyx"],
    include_dirs=["native/logferry_native"],
    libraries=["dl"],
    extra_compile_args=[*SANITIZE, "-O1", "-g1", "-fno-wrapv"] if sanitized else ["-O2", "-g0"],
    extra_link_args=SANITIZE if sanitized else [],
)

setup(
    ext_modules=cythonize(
        [kernels],
        include_path=["native"],
        compiler_directives={
            "language_level": 3,
            "auto_pickle": False,
            "autotestdict": False,
            "cdivision": True,
        },
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
