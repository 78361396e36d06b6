"""How every kernel is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar

from numba import njit

Loop = TypeVar("Loop", bound=Callable[..., Any])

# Neither a wrapper for C callers nor a check before each division is of use here, and both slow the compiler.
_OPTIONS: dict[str, Any] = {"nogil": True, "no_cfunc_wrapper": True, "error_model": "numpy"}


def kernel(**options: Any) -> Callable[[Loop], Loop]:
    """Compiles a loop that Python calls, and keeps it in numba's cache."""
    return njit(**_OPTIONS | options | {"cache": True})


def subroutine(**options: Any) -> Callable[[Loop], Loop]:
    """Compiles a loop that only kernels may call. It is cached as a part of them."""
    return njit(**_OPTIONS | options | {"no_cpython_wrapper": True})
