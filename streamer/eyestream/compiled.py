"""How numeric code is compiled: outside the GIL, cached on disk, and dividing by zero as numpy does."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numpy.typing import NDArray

Array = NDArray[Any]
_Function = TypeVar("_Function", bound=Callable[..., Any])


def compiled(function: _Function) -> _Function:
    """Compile `function` with numba on its first call."""
    return cast(_Function, numba.njit(nogil=True, cache=True, error_model="numpy")(function))
