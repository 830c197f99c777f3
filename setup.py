"""Builds the kernel once per instruction set. Everything else is in pyproject.toml."""

import os
import platform
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

# Never -march=native: the machine that builds is often not the one that computes.
VARIANTS = {"cpu": [], "baseline": []}
if platform.machine() == "x86_64":
    VARIANTS["avx2"] = ["-mavx2", "-mfma"]
    VARIANTS["avx512"] = ["-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mfma"]
    VARIANTS["vnni"] = [*VARIANTS["avx512"], "-mavx512vnni"]

# The two math flags let loops with sqrt and comparisons vectorize; no result changes.
FLAGS = ["-O3", "-g0", "-fno-math-errno", "-fno-trapping-math", "-fno-wrapv"]

extensions = [
    Extension(
        f"gossipml.kernels._{variant}",
        [f"cython_ext/_{variant}.pyx"],
        include_dirs=["cython_ext"],
        depends=[str(header) for header in Path("cython_ext").glob("*.h")],
        extra_compile_args=FLAGS + instructions,
    )
    for variant, instructions in VARIANTS.items()
]

setup(
    ext_modules=cythonize(
        extensions,
        build_dir="build",
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "cdivision": True,
            "initializedcheck": False,
            "auto_pickle": False,
        },
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
