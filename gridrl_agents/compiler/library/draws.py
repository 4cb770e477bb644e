"""`self.rng` in compiled code. Its methods are those of rules/rng.py; only what goes by type is here."""

from collections.abc import Callable

import numpy as np
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core.base import BaseContext
from numba.extending import intrinsic, models, overload, overload_method, register_model

from gridrl_agents.compiler.library.arrays import as_array
from gridrl_agents.compiler.library.defining import OPTIONS, as_written, compilable, is_none, is_number
from gridrl_agents.rules import distributions, rng
from gridrl_envs import sampling


class RngType(types.Type):
    """The address of a run's stream."""


RNG = RngType("rng")
register_model(RngType)(models.OpaqueModel)


@intrinsic
def _stream_of(typing: object, source: RngType) -> tuple:
    kind = types.CPointer(types.uint64)

    def lower(context: BaseContext, builder: IRBuilder, call: object, arguments: list[Value]) -> Value:
        return builder.bitcast(arguments[0], context.get_value_type(kind))

    return kind(source), lower


@overload_method(RngType, "_next", **OPTIONS)
def _next(self: RngType) -> Callable:
    def draw(self: RngType) -> float:
        stream = _stream_of(self)
        stream[0] = sampling.advance(stream[0])
        return sampling.uniform(stream[0])

    return draw


@overload(rng.each, **OPTIONS)
def _each(draw: types.Function, source: RngType, x: types.Type, y: types.Type, size: types.Type) -> Callable:
    dtype = np.dtype(draw.typing_key.__annotations__["return"]).type
    numbers = is_number(x) and is_number(y)
    if is_none(size):
        if numbers:
            return lambda draw, source, x, y, size: draw(source, x, y)
        return lambda draw, source, x, y, size: rng.each(
            draw, source, x, y, np.broadcast_shapes(as_array(x).shape, as_array(y).shape)
        )

    def alike(draw: Callable, source: rng.Rng, x: float, y: float, size: tuple[int, ...]) -> np.ndarray:
        out = np.empty(size, dtype)
        for index in np.ndindex(out.shape):
            out[index] = draw(source, x, y)
        return out

    def broadcast(draw: Callable, source: rng.Rng, x: float, y: float, size: tuple[int, ...]) -> np.ndarray:
        out = np.empty(size, dtype)
        xs, ys = np.broadcast_to(as_array(x), out.shape), np.broadcast_to(as_array(y), out.shape)
        for index in np.ndindex(out.shape):
            out[index] = draw(source, xs[index], ys[index])
        return out

    return alike if numbers else broadcast


@overload(rng.one_or_many, **OPTIONS)
def _one_or_many(
    one: types.Function, many: types.Function, size: types.Type, arguments: types.Type
) -> Callable:
    if is_none(size):
        return lambda one, many, size, arguments: one(*arguments)
    return lambda one, many, size, arguments: many(size, *arguments)


@overload(rng.count, **OPTIONS)
def _count(a: types.Type) -> Callable:
    return (lambda a: a) if isinstance(a, types.Integer) else (lambda a: len(a))


@overload(rng.take, **OPTIONS)
def _take(a: types.Type, places: types.Type) -> Callable:
    return (
        (lambda a, places: places)
        if isinstance(a, types.Integer)
        else (lambda a, places: as_array(a)[places])
    )


overload(rng.array_of, **OPTIONS)(lambda a: lambda a: as_array(a))
for _function in (sampling.advance, sampling.bits, sampling.uniform, *rng.SIZED):
    compilable(_function)
for _function in vars(distributions).values():
    if getattr(_function, "__module__", "") == distributions.__name__ and not isinstance(_function, type):
        compilable(_function)
for _name, _method in vars(rng.Rng).items():
    if not _name.startswith("_"):
        overload_method(RngType, _name, **OPTIONS)(as_written(_method))
