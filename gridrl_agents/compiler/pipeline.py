"""numba's pipeline, arranged for a rule that is made of many small methods."""

import re
from collections.abc import Callable
from functools import cache
from types import CodeType, FunctionType
from typing import ClassVar

import numba
from numba.core import errors, ir
from numba.core.compiler import CompilerBase, CompileResult, DefaultPassBuilder, StateDict
from numba.core.compiler_machinery import FunctionPass, PassManager, register_pass
from numba.core.typed_passes import NativeLowering
from numba.core.untyped_passes import InlineClosureLikes, LiteralPropagationSubPipelinePass, WithLifting

from gridrl_agents.compiler import guarding, mending, obstacles, replacing
from gridrl_agents.compiler.binding import Binder, make_indexes_unsigned
from gridrl_agents.compiler.body import Body, operation
from gridrl_agents.compiler.bytecode import readable
from gridrl_agents.compiler.drafts import keep_on_disk, make_draft
from gridrl_agents.compiler.heap import RuleLibrary
from gridrl_agents.compiler.sharing import Dependencies
from gridrl_agents.compiler.sources import Obstacle, is_our_file, is_ours, our_digest
from gridrl_agents.compiler.tracebacks import NotingLower


class Compilation:
    """Compiles the functions of one user's rule, known by its digest. Built-in rules have an empty digest."""

    dependencies: ClassVar[Dependencies]  # of what is being compiled now
    _dispatchers: ClassVar[dict[tuple, object]] = {}

    def __init__(self, digest: str, codes: tuple[CodeType, ...]) -> None:
        self.codes = codes  # of the user's functions
        self.obstacles: dict[FunctionType, list[Obstacle]] = {}  # of each user's function that has failed
        self.options = {"pipeline_class": self._pipeline(as_python=False), "boundscheck": bool(digest)}
        self._users_options = self.options | {"pipeline_class": self._pipeline(as_python=True)}

    def inlined(self, function: FunctionType, as_numba: bool) -> object:
        """A function for compiled code to call. A user's computes as Python does, unless `as_numba`."""
        options = self.options if as_numba or is_ours(function) else self._users_options
        reached, facts = self.dependencies.of(function)
        owner = options["boundscheck"] if all(map(is_ours, reached)) else self
        key = function, options is self.options, owner, reached, facts
        if key not in self._dispatchers:
            copy = readable(function)
            copy.__qualname__ += f"_{facts}"  # so that two versions never have the same symbol
            wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
            self._dispatchers[key] = numba.njit(
                copy, forceinline=True, error_model="numpy", **wrappers, **options
            )
            if all(is_ours(each) and not each.__closure__ for each in reached):
                names = sorted((each.__module__, each.__qualname__) for each in reached)
                keep_on_disk(self._dispatchers[key], (our_digest(), owner, names))
        return self._dispatchers[key]

    def _pipeline(self, *, as_python: bool) -> type:
        compilation = self

        class Pipeline(CompilerBase):
            def define_pipelines(self) -> list[PassManager]:
                state = self.state
                state.compilation, state.as_python = compilation, as_python
                passes = DefaultPassBuilder.define_nopython_pipeline(state)
                passes.add_pass_after(BindNames, InlineClosureLikes)
                if as_python:
                    mending.disguise_starred_names(state)
                    passes.add_pass_after(PasteLoops, WithLifting)
                    passes.add_pass_after(FollowPython, LiteralPropagationSubPipelinePass)
                    passes.passes = [
                        (NoteLines if cls is NativeLowering else cls, about) for cls, about in passes.passes
                    ]
                elif state.flags.forceinline and is_ours(state.func_id.func):
                    make_draft(state, passes)
                elif compilation.codes and not state.flags.forceinline:
                    state.library = RuleLibrary(state.targetctx.codegen(), state.func_id.func_qualname)
                    state.library.enable_object_caching()
                passes.finalize()
                return [passes]

            def compile_extra(self, function: FunctionType) -> CompileResult:
                try:
                    return super().compile_extra(function)
                except Exception as error:
                    is_entry = not self.state.flags.forceinline
                    if is_entry or is_ours(function) or isinstance(error, errors.ForceLiteralArg):
                        raise
                    compilation.obstacles.setdefault(function, [_unexplained(function, error)])
                    raise errors.TypingError("a user's function does not compile") from error

        return Pipeline


compilation_of = cache(Compilation)


def _obstacle(function: FunctionType, where: ir.Loc | None, reason: str) -> Obstacle:
    code = function.__code__
    inside = where is not None and where.filename == code.co_filename and not is_our_file(where.filename)
    return Obstacle(code.co_filename, where.line if where and inside else code.co_firstlineno, reason)


def _unexplained(function: FunctionType, error: Exception) -> Obstacle:
    where, reason = getattr(error, "loc", None), f"this does not compile; {obstacles.GENERAL_ADVICE}"
    if not isinstance(error, errors.LoweringError):
        reason = (
            f"{function.__name__} uses Python that does not compile. The usual causes are a generator "
            "outside sum, max or min, formatted text, ** in a call, and results of different types"
        )
    if where is None and (line := re.search(r"\((\d+)\)$", str(error))):  # unreadable bytecode has no `loc`
        where = ir.Loc(function.__code__.co_filename, int(line[1]))
    return _obstacle(function, where, reason)


def _step(run: Callable[[StateDict], None]) -> type:
    """A pass of the pipeline that does this."""

    class Step(FunctionPass):
        _name = f"gridrl_{run.__name__}"

        def __init__(self) -> None:
            FunctionPass.__init__(self)

        def run_pass(self, state: StateDict) -> bool:
            run(state)
            return True

    return register_pass(mutates_CFG=True, analysis_only=False)(Step)


def _paste_loops(state: StateDict) -> None:
    mending.restore_named_conditions(Body(state))
    mending.split_starred(Body(state))
    mending.paste_keyed_extremes(Body(state))
    mending.hide_np_array(Body(state))


def _bind_names(state: StateDict) -> None:
    body = Body(state)
    Binder(body, state.compilation.inlined, users=state.as_python).bind()
    if state.as_python:
        guarding.guard_unassigned(body)
    if not state.flags.boundscheck:
        make_indexes_unsigned(body)


def _follow_python(state: StateDict) -> None:
    body, found = Body(state), state.compilation.obstacles
    mending.mend(body)
    guard = guarding.Guard(body)
    reasons = [
        (statement, obstacles.about_statement(body, statement))
        for statement in body.failed
        if not (
            (call := operation(statement, "call"))
            and getattr(body.constant(call.func), "py_func", None) in found
        )
    ]
    replacing.keep_earlier_arrays(body, guard)
    guard.add_checks()
    replacing.simplify_stores(body)
    if body.failed or guard.refusals:
        found[body.function] = [
            _obstacle(body.function, s.loc, reason)
            for s, reason in {id(pair[0]): pair for pair in reasons + guard.refusals}.values()
        ]
        raise errors.TypingError("a user's function does not compile")


PasteLoops, BindNames, FollowPython = _step(_paste_loops), _step(_bind_names), _step(_follow_python)


@register_pass(mutates_CFG=True, analysis_only=False)
class NoteLines(NativeLowering):
    _name = "gridrl_note_lines"
    lowering_class = NotingLower

    def run_pass(self, state: StateDict) -> bool:
        state.metadata["codes"] = state.compilation.codes
        return super().run_pass(state)
