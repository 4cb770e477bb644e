"""numba's pipeline, arranged for a rule that is made of many small methods."""

from functools import cache
from types import FunctionType

import numba
from llvmlite.ir import Module
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase, DefaultPassBuilder, StateDict
from numba.core.compiler_machinery import LoweringPass, PassManager, register_pass
from numba.core.typed_passes import NativeLowering
from numba.core.untyped_passes import InlineClosureLikes

from gridrl_agents.compiler.binding import BindNames
from gridrl_agents.compiler.sources import is_ours


@cache
def options_for(digest: str) -> dict[str, object]:
    """numba's options for code that runs the user's code with this digest, or ours alone if it is empty."""

    @cache
    def inlined(function: FunctionType) -> object:
        return numba.njit(
            function,
            forceinline=True,
            error_model="numpy",
            no_cpython_wrapper=True,
            no_cfunc_wrapper=True,
            **options,
        )

    class Pipeline(CompilerBase):
        def define_pipelines(self) -> list[PassManager]:
            state = self.state
            state.inlined = inlined
            passes = DefaultPassBuilder.define_nopython_pipeline(state)
            passes.add_pass_after(BindNames, InlineClosureLikes)
            if state.flags.forceinline and is_ours(state.func_id.func):
                state.flags.no_compile = True
                state.library = Draft(state.targetctx.codegen(), state.func_id.func_qualname)
                passes.add_pass_after(OfferDraft, NativeLowering)
            passes.finalize()
            return [passes]

    options = {"pipeline_class": Pipeline, "boundscheck": bool(digest)}
    return options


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
        state.cr = state.cr._replace(cfunc=object().__sizeof__)  # any built-in function that is unique
        state.targetctx.insert_user_function(state.cr.cfunc, state.cr.fndesc, [state.library])
        return True
