"""The parts of Python, NumPy and SciPy that rules use and numba lacks, written with its extension interface.

Each function here stands in for the real one in a user's rule only, so other numba code is not affected.
"""

import math
import sys
from collections.abc import Callable

import numpy as np

from gridrl_agents.compiler.library import arrays, draws, products, reductions, sequences

__all__ = ["METHODS", "NUMPY_STAND_INS", "defines", "draws", "stand_in"]

METHODS = {  # of an array
    **{name: reductions.REDUCTIONS[name] for name in reductions.METHODS},
    "cumsum": reductions.cumsum,
    "cumprod": reductions.cumprod,
    "argsort": reductions.argsort,
    "dot": products.dot,
    "clip": arrays.clip,
}
_FUNCTIONS: dict[object, Callable] = {
    **{getattr(np, name): function for name, function in (METHODS | reductions.REDUCTIONS).items()},
    **{ufunc.at: arrays.at(ufunc) for ufunc in (np.add, np.subtract, np.multiply, np.maximum, np.minimum)},
    **reductions.UFUNC_REDUCTIONS,
    np.sort: reductions.sort,
    np.linalg.norm: reductions.norm,
    np.einsum: products.einsum,
    np.vdot: products.vdot,
    np.tensordot: products.tensordot,
    np.linalg.lstsq: products.lstsq,
    np.ravel_multi_index: arrays.ravel_multi_index,
    np.unravel_index: arrays.unravel_index,
    np.roll: reductions.roll,
    np.stack: arrays.stack,
    np.matmul: products.matmul,
    math.log: arrays.log,
    reversed: sequences.backwards,
    sum: sequences.total,
    any: sequences.any_of,
    all: sequences.all_of,
}
_SCIPY = {
    "softmax": reductions.softmax,
    "log_softmax": reductions.log_softmax,
    "logsumexp": reductions.logsumexp,
    "expit": arrays.expit,
}
NUMPY_STAND_INS = {id(function) for function in (*_FUNCTIONS.values(), *_SCIPY.values())} - {
    id(_FUNCTIONS[function]) for function in (math.log, reversed, sum, any, all)
}


def defines(thing: object) -> bool:
    return str(getattr(thing, "__module__", "")).startswith(__name__)


def stand_in(function: Callable) -> Callable:
    """What compiled code calls in place of a function, which may be the function itself."""
    name = getattr(function, "__name__", "")
    if name in _SCIPY and getattr(sys.modules.get("scipy.special"), name, None) is function:
        return _SCIPY[name]
    return _FUNCTIONS.get(function, function)
