"""Keeping a short command short."""

import importlib
import sys

BLAS = "scipy.linalg.cython_blas"


def load_numba_without_scipy() -> None:
    """numba imports all of scipy.linalg just to see if it is installed. Put that off until it is needed.

    That import takes longer than most training runs.
    """
    if BLAS in sys.modules:
        return
    sys.modules[BLAS] = None  # type: ignore[assignment]
    try:
        arraymath = importlib.import_module("numba.np.arraymath")
    finally:
        del sys.modules[BLAS]
    vars(arraymath)["_HAVE_BLAS"] = True  # or a rule's np.convolve would round differently here
