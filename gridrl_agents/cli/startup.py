"""Keeping a short command short."""

import importlib
import sys

BLAS = "scipy.linalg.cython_blas"


def load_numba_without_scipy() -> None:
    """numba imports all of scipy.linalg just to see if `np.convolve` may use BLAS. Tell it no.

    That import takes longer than most training runs. Anything else that needs BLAS still finds it.
    """
    if BLAS not in sys.modules:
        sys.modules[BLAS] = None  # type: ignore[assignment]
        try:
            importlib.import_module("numba.np.arraymath")
        finally:
            del sys.modules[BLAS]
