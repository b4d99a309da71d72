"""The compiled loops. They take checked, C-ordered, writable arrays and allocate nothing."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit

_SOURCES = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))

# Without numba's runtime (_nrt), passing or slicing an array costs no atomic reference count.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_INNER_OPTIONS: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile, on first use, a function that Python calls."""
    # numba's disk cache watches only the function's own file. It files code under the function's name,
    # so a name that depends on every kernel's source cannot load a stale copy of a callee.
    function.__qualname__ += f"_{_SOURCES:08x}"
    return njit(cache=True, nogil=True, **_OPTIONS)(function)


def inner(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call."""
    return njit(**_INNER_OPTIONS)(function)
