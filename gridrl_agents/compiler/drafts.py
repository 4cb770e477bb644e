"""Saves compile time on functions that are only ever inlined."""

from llvmlite.ir import Module
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase, DefaultPassBuilder, StateDict
from numba.core.compiler_machinery import LoweringPass, PassManager, register_pass
from numba.core.typed_passes import NativeLowering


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
