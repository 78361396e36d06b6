"""How every kernel is compiled."""

from typing import TYPE_CHECKING, Any

from numba import njit

if TYPE_CHECKING:
    from numba.core.decorators import _JITWrapper

# Neither a wrapper for C callers nor a check before each division is of use here, and both slow the compiler.
_OPTIONS: dict[str, Any] = {"nogil": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
_NO_WRAPPER: dict[str, Any] = {"no_cpython_wrapper": True}


def kernel(**options: Any) -> "_JITWrapper":
    """Compiles a loop that Python calls, and keeps it in numba's cache."""
    return njit(cache=True, **_OPTIONS, **options)


def subroutine(**options: Any) -> "_JITWrapper":
    """Compiles a loop that only kernels may call. It is cached as a part of them."""
    return njit(**_OPTIONS, **_NO_WRAPPER, **options)
