"""Asking the processor for memory ahead of time, in the training loop and in the solver's kernels."""

from functools import cache


def prefetch(table: object, index: int) -> None:
    """Have the processor begin to fetch an entry that will soon be read. It changes nothing."""


@cache
def prefetch_instruction() -> object:
    """What compiled code calls in place of `prefetch`. Calling this loads numba."""
    from llvmlite.ir import FunctionType, IRBuilder, Value, VoidType
    from numba import config, types
    from numba.core import cgutils
    from numba.core.base import BaseContext
    from numba.extending import intrinsic

    @intrinsic
    def instruction(typing: object, table: types.Array, index: types.Integer) -> tuple:
        def lower(context: BaseContext, builder: IRBuilder, call: object, arguments: list[Value]) -> Value:
            data = context.make_array(table)(context, builder, arguments[0]).data
            address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
            flags = [cgutils.int32_t(flag) for flag in (0, 3, 1)]  # to be read; into the nearest cache; data
            kind = FunctionType(VoidType(), [address.type, *(flag.type for flag in flags)])
            function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
            builder.call(function, [address, *flags])
            return context.get_dummy_value()

        return types.none(table, types.intp), lower

    return prefetch if config.DISABLE_JIT else instruction
