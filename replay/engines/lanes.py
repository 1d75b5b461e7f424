"""Sixteen floats as one value, and raw pointers, for the compiled engine's kernels.

Numba's own vectoriser cannot keep a sum in registers across rows of a matrix, which is most of
the cost of a small network. LLVM lowers these vectors to whatever the processor has: one AVX-512
register, two of AVX2 or four of NEON. Nothing here checks bounds.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 16

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INDEX = ir.IntType(32)


class _LanesType(types.Type):
    pass


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_lanes = _LanesType(name="Lanes")


def _vector_at(builder: Any, pointer: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [index]), _VECTOR.as_pointer())


@intrinsic
def address(_: Any, array: Any) -> Any:
    """A pointer to a C-contiguous array, which the caller must keep alive."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    return (types.CPointer(array.dtype)(array), build) if array.layout == "C" else None


@intrinsic
def skip(_: Any, pointer: Any, count: Any) -> Any:
    """The pointer `count` elements further on."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.gep(args[0], [args[1]])

    return pointer(pointer, types.intp), build


@intrinsic
def load(_: Any, pointer: Any, index: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_vector_at(builder, *args), align=4, typ=_VECTOR)

    return _lanes(pointer, types.intp), build


@intrinsic
def store(_: Any, pointer: Any, index: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _vector_at(builder, *args[:2]), align=4)

    return types.void(pointer, types.intp, _lanes), build


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """`value` in every lane."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), args[0], _INDEX(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, LANES)(None))

    return _lanes(types.float32), build


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a × b + c."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        name = f"llvm.fmuladd.v{LANES}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return _lanes(_lanes, _lanes, _lanes), build


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums, width = args[0], LANES
        while width := width // 2:
            low, high = (
                builder.shuffle_vector(
                    sums, sums, ir.VectorType(_INDEX, width)(list(range(start, start + width)))
                )
                for start in (0, width)
            )
            sums = builder.fadd(low, high)
        return builder.extract_element(sums, _INDEX(0))

    return types.float32(_lanes), build


@intrinsic
def differing(_: Any, vector: Any, value: Any) -> Any:
    """One bit for each lane that differs from `value`'s. NaN differs from everything."""
    return types.int64(_lanes, _lanes), _comparison("!=")


@intrinsic
def exceeding(_: Any, vector: Any, value: Any) -> Any:
    """One bit for each lane above `value`'s. NaN exceeds everything."""
    return types.int64(_lanes, _lanes), _comparison(">")


def _comparison(operator: str) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_unordered(operator, *args), ir.IntType(LANES))
        return builder.zext(bits, ir.IntType(64))

    return build


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest bit that is set."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(True))

    return types.int64(types.int64), build


@intrinsic
def rectify(_: Any, vector: Any) -> Any:
    """ReLU, keeping NaN."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        zero = _VECTOR(None)
        return builder.select(builder.fcmp_unordered(">", args[0], zero), args[0], zero)

    return _lanes(_lanes), build
