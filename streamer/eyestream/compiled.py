"""How numeric code is compiled: outside the GIL, cached on disk, and dividing by zero as numpy does."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numba
from numpy.typing import NDArray

Array = NDArray[Any]
_Function = TypeVar("_Function", bound=Callable[..., Any])
_jit = partial(numba.njit, nogil=True, cache=True, error_model="numpy")


def compiled(function: _Function) -> _Function:
    """Compile `function` with numba on its first call."""
    return cast(_Function, _jit(fastmath=False)(function))  # else it follows its first caller


def compiled_loosely(function: _Function) -> _Function:
    """Do the same, but let its arithmetic be regrouped, so that sums vectorise. NaN and infinity still work."""
    return cast(_Function, _jit(fastmath={"reassoc", "contract", "arcp", "nsz"})(function))
