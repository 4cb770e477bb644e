"""Keeps a user's small, short-lived arrays, such as `np.exp(h - h.max())`, off the heap.

Asking the system for memory and giving it back would be a third of such a rule's work. So each place that
makes an array has a slot in a table of the Store. A slot begins as numba's own header does, with a count of
references. It holds one to itself, so numba never frees it, and it is free again once that is the only one.
An array that is too large, or whose slot is still in use, goes to the heap.
"""

from itertools import count

import numpy as np
from llvmlite.ir import IRBuilder, Value
from numba.core import cgutils
from numba.core.lowering import Lower
from numba.np.arrayobj import _call_allocator

from gridrl_agents.compiler.heap import COUNT, DATA
from gridrl_agents.compiler.native import Pointer, address_of
from gridrl_agents.compiler.store import aligned_zeros

SLOTS, SLOT_WORDS, HEADER_WORDS = 32, 72, 8
_PLACES = count()


def new_slots() -> np.ndarray:
    """The table `_array_slots`, which all the runs of a Store share."""
    slots = aligned_zeros((SLOTS, SLOT_WORDS), np.dtype(np.int64))
    slots[:, COUNT] = 1
    slots[:, DATA] = slots[:, HEADER_WORDS:].ctypes.data + np.arange(SLOTS) * slots.strides[0]
    return slots


def use_slots(lower: Lower) -> None:
    """Make the user's function that is being lowered use the slots, if it is a method of the rule."""
    owner, context, word = next(iter(lower.fndesc.argtypes), None), lower.context, cgutils.intp_t
    if not (isinstance(owner, Pointer) and "_array_slots" in owner.layout.tables):
        return
    usual = context.compile_internal

    def compile_internal(builder: IRBuilder, function: object, *call: tuple, **options: object) -> Value:
        if function is not _call_allocator or builder is not lower.builder:
            return usual(builder, function, *call, **options)
        table, size = address_of(context, builder, owner, lower.fnargs[0], "_array_slots"), call[1][1]
        slot = builder.gep(table, [word(next(_PLACES) % SLOTS * SLOT_WORDS * 8)])
        fits = builder.icmp_unsigned("<=", size, word((SLOT_WORDS - HEADER_WORDS) * 8))
        # The count goes from 1 to 2 in one move, in case two threads get here at once. It is never 0.
        free = builder.zext(fits, word)
        claim = builder.cmpxchg(builder.bitcast(slot, word.as_pointer()), free, word(2), "acquire")
        result = cgutils.alloca_once_value(builder, slot)
        with builder.if_then(builder.not_(builder.extract_value(claim, 1)), likely=False):
            builder.store(usual(builder, function, *call, **options), result)
        return builder.load(result)

    context.compile_internal = compile_internal  # this context is the function's own copy
