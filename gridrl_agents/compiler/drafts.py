"""Saves compile time on functions that are only ever inlined: they are left as drafts, and kept on disk."""

import hashlib
from contextlib import suppress
from types import FunctionType, NoneType

import numba
from llvmlite import binding
from llvmlite.ir import Module
from numba import types
from numba.core.base import BaseContext
from numba.core.caching import CompileResultCacheImpl
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase, CompileResult, DefaultPassBuilder, StateDict, compile_result
from numba.core.compiler_machinery import LoweringPass, PassManager, register_pass
from numba.core.dispatcher import Dispatcher
from numba.core.typed_passes import NativeLowering

from gridrl_agents.compiler.sources import is_our_file, our_digest
from gridrl_envs.jit import CheckedCache

# Values and types whose repr says all there is to them.
PLAIN = NoneType, int, float, str, types.Number, types.Boolean, types.Array, types.NoneType


def make_draft(state: StateDict, passes: PassManager) -> None:
    state.flags.no_compile = True
    state.library = Draft(state.targetctx.codegen(), state.func_id.func_qualname)
    passes.add_pass_after(
        OfferDraft, next(cls for cls, _ in passes.passes if issubclass(cls, NativeLowering))
    )


class DraftPipeline(CompilerBase):
    def define_pipelines(self) -> list[PassManager]:
        passes = DefaultPassBuilder.define_nopython_pipeline(self.state)
        make_draft(self.state, passes)
        passes.finalize()
        return [passes]

    def compile_extra(self, function: FunctionType) -> CompileResult:
        """Take the draft from the disk, if all that it depends on can be named."""
        state = self.state
        try:
            facts = our_digest(), _identity(function), _identity(state.args), state.flags.get_mangle_string()
            named = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
            named.__defaults__, named.__qualname__ = function.__defaults__, f"library_{_digest(facts)[:20]}"
            cache = _DraftCache(named)
        except _NamelessError, RuntimeError, OSError:  # the last two mean that no folder is writable
            return super().compile_extra(function)
        cache.facts = _digest(facts)
        if result := cache.load_overload((), state.targetctx):
            state.targetctx.insert_user_function(result.entry_point, result.fndesc, [result.library])
        else:
            cache.save_overload((), result := super().compile_extra(named))
        return result


class _NamelessError(Exception):
    """Another process could take something else for this."""


def _identity(thing: object) -> object:
    """What tells a function of ours, or a value or a type that it is given, from any other."""
    if isinstance(thing, FunctionType) and is_our_file(thing.__code__.co_filename):
        code, held = thing.__code__, tuple(cell.cell_contents for cell in thing.__closure__ or ())
        return code.co_filename, tuple(code.co_positions()), _identity(held), _identity(thing.__defaults__)
    if isinstance(thing, tuple | list):
        return tuple(map(_identity, thing))
    if isinstance(thing, types.BaseTuple):
        return repr(thing), _identity(thing.types)
    if isinstance(thing, types.Omitted):
        return repr(thing), _identity(thing.value)
    if isinstance(thing, PLAIN) or type(thing).__module__.startswith("gridrl_agents.compiler.library"):
        return repr(thing)
    if getattr(thing, "__module__", None) in ("numpy", "_operator", "math", "builtins") and callable(thing):
        return thing.__module__, getattr(thing, "__qualname__", repr(thing))
    raise _NamelessError


def _digest(facts: object) -> str:
    return hashlib.sha256(repr((facts, numba.config.BOUNDSCHECK)).encode()).hexdigest()


class Draft(JITCodeLibrary):
    """The code of a method that is only ever inlined. Optimising and assembling it alone would be wasted."""

    def _optimize_functions(self, module: Module) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@register_pass(mutates_CFG=False, analysis_only=False)
class OfferDraft(LoweringPass):
    """Lets other compiled code call a Draft, which has no address to be known by."""

    _name = "gridrl_offer_draft"

    def __init__(self) -> None:
        LoweringPass.__init__(self)

    def run_pass(self, state: StateDict) -> bool:
        state.cr = state.cr._replace(cfunc=_new_handle())
        state.targetctx.insert_user_function(state.cr.cfunc, state.cr.fndesc, [state.library])
        return True


def _new_handle() -> object:
    """numba knows compiled code by a built-in function. Any that is unique will do."""
    return object().__sizeof__


def keep_on_disk(dispatcher: Dispatcher, facts: object) -> None:
    """Let later processes link this function's drafts. `facts` are all else that its code depends on."""
    with suppress(RuntimeError, OSError):  # no folder is writable
        dispatcher._cache = _DraftCache(dispatcher.py_func)
        dispatcher._cache.facts = _digest(facts)


class _DraftContents(CompileResultCacheImpl):
    def check_cachable(self, result: CompileResult) -> bool:
        return not result.library.has_dynamic_globals

    def reduce(self, result: CompileResult) -> tuple:
        module, description = result.library._final_module.clone(), result.fndesc
        # numba's symbols are unique only within a process, so those of the callees must stay private.
        for function in module.functions:
            if function.name.startswith("_ZN") and not function.is_declaration:
                function.linkage = "external" if function.name == description.mangled_name else "internal"
        description.typemap = description.calltypes = None  # neither is needed, nor can always be pickled
        return module.as_bitcode(), description, result.signature

    def rebuild(self, context: BaseContext, payload: tuple) -> CompileResult:
        bitcode, description, signature = payload
        library = Draft(context.codegen(), description.qualname)
        library._final_module, library._finalized = binding.parse_bitcode(bitcode), True
        return compile_result(
            typing_context=context.typing_context,
            target_context=context,
            entry_point=_new_handle(),
            library=library,
            fndesc=description,
            signature=signature,
            objectmode=False,
        )


class _DraftCache(CheckedCache):
    _impl_class, facts = _DraftContents, ""

    def _index_key(self, signature: object, codegen: object) -> tuple:
        return super()._index_key(signature, codegen), self.facts
