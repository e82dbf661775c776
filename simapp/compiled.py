"""The one way in which simapp compiles a function."""

from collections.abc import Callable
from typing import Any, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """numba's own cache first imports all that compiling needs, scipy too, which a stored kernel does not.

    That import is a quarter of the time of a short race. Skipping it rests on numba's
    internals, so pyproject.toml names the releases of numba that it has been tried with.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def kernel[Function: Callable[..., Any]](**options: Any) -> Callable[[Function], Function]:
    """Compile with numba on the first call, and keep the result on disk.

    numba notices a change only in the file of the function that was called, so a kernel must take other
    kernels and constants from its own file alone. Under a read-only install the cache is the user's.
    """

    def compile_later(function: Function) -> Function:
        dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
        dispatcher._cache = _QuickCache(function)
        return cast(Function, dispatcher)

    return compile_later
