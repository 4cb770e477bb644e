"""Getting and freeing the memory of a user's arrays, in a form that the optimiser can see through.

numba counts references atomically, and allocates in a library of its own. Both hide from LLVM what happens to
an array. A rule's arrays stay within one thread, so here a count is a plain number and memory comes from
`malloc`. LLVM then drops most of the counting, and often the array itself.
"""

from llvmlite import binding, ir
from numba.core import cgutils
from numba.core.codegen import JITCodeLibrary

WORD, POINTER, NOTHING = cgutils.intp_t, cgutils.voidptr_t, ir.VoidType()
# The words of numba's NRT_MemInfo, which is the header of an array's memory.
COUNT, DESTRUCTOR, DESTRUCTOR_INFO, DATA, SIZE, ALLOCATOR = range(6)
HEADER_BYTES = 6 * WORD.width // 8


class RuleLibrary(JITCodeLibrary):
    """The code of a user's whole rule, with these functions in place of numba's."""

    def _optimize_final_module(self) -> None:
        module, own = self._final_module, _functions(self.create_ir_module("heap"))
        module.link_in(binding.parse_assembly(str(own)))
        # They are made private, because other compiled code may share arrays between threads.
        for function in module.functions:
            is_replaced = function.name in own.globals and not function.is_declaration
            if is_replaced or function.linkage == binding.Linkage.linkonce_odr:
                function.linkage = "internal"
        # numba would first look for counts that go up and straight down again. LLVM now finds those itself.
        passes, builder = self._codegen._module_pass_manager()
        passes.run(module, builder)


def _functions(module: ir.Module) -> ir.Module:
    malloc = ir.Function(module, ir.FunctionType(POINTER, [WORD]), "malloc")
    free = ir.Function(module, ir.FunctionType(NOTHING, [POINTER]), "free")
    # numba's NRT_ExternalAllocator. With it, numba too can free an array, such as one that left in an error.
    members = ir.Constant.literal_struct([malloc, POINTER(None), free, POINTER(None)])
    allocator = cgutils.global_constant(module, "gridrl.allocator", members).ptrtoint(WORD)
    _define_allocate(module, malloc, allocator)
    _define_incref(module)
    _define_decref(module, free, allocator)
    return module


def _define(module: ir.Module, name: str, result: ir.Type, *arguments: ir.Type) -> ir.IRBuilder:
    return ir.IRBuilder(ir.Function(module, ir.FunctionType(result, arguments), name).append_basic_block())


def _word(builder: ir.IRBuilder, header: ir.Value, place: int, kind: ir.Type = WORD) -> ir.Value:
    return builder.gep(builder.bitcast(header, kind.as_pointer()), [WORD(place)])


def _define_allocate(module: ir.Module, malloc: ir.Function, allocator: ir.Value) -> None:
    builder = _define(module, "NRT_MemInfo_alloc_aligned", POINTER, WORD, cgutils.int32_t)
    size = builder.function.args[0]  # malloc's own alignment is enough for any number
    header = builder.call(malloc, [builder.add(size, WORD(HEADER_BYTES))])
    with builder.if_then(cgutils.is_not_null(builder, header), likely=True):
        data = builder.gep(header, [WORD(HEADER_BYTES)])
        for place, value in {COUNT: WORD(1), DESTRUCTOR: WORD(0), DATA: data, SIZE: size}.items():
            builder.store(value, _word(builder, header, place, value.type))
        builder.store(allocator, _word(builder, header, ALLOCATOR))
    builder.ret(header)


def _add_to_count(builder: ir.IRBuilder, change: int) -> ir.Value:
    header = builder.function.args[0]
    with builder.if_then(cgutils.is_null(builder, header)):  # a table, which only borrows its memory
        builder.ret_void()
    count = builder.add(builder.load(place := _word(builder, header, COUNT)), WORD(change))
    builder.store(count, place)
    return count


def _define_incref(module: ir.Module) -> None:
    builder = _define(module, "NRT_incref", NOTHING, POINTER)
    _add_to_count(builder, 1)
    builder.ret_void()


def _define_decref(module: ir.Module, free: ir.Function, allocator: ir.Value) -> None:
    destroy = ir.Function(module, free.ftype, "NRT_MemInfo_call_dtor")
    builder = _define(module, "NRT_decref", NOTHING, POINTER)
    header = builder.function.args[0]
    with builder.if_then(builder.icmp_unsigned("==", _add_to_count(builder, -1), WORD(0))):
        is_ours = builder.icmp_unsigned("==", builder.load(_word(builder, header, ALLOCATOR)), allocator)
        with builder.if_else(is_ours) as (ours, numbas):
            with ours:
                builder.call(free, [header])
            with numbas:
                builder.call(destroy, [header])
    builder.ret_void()
