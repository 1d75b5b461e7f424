"""Sixteen floats as one value, and raw pointers, for the compiled engine's kernels.

Numba's own vectoriser cannot keep a sum in registers across rows of a matrix, which is most of
the cost of a small network. LLVM lowers these vectors to whatever the processor has: one AVX-512
register, two of AVX2 or four of NEON. Nothing here checks bounds.
"""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, register_model

LANES = 16
# Thirty-two registers of sixteen floats. Numba keeps a cache for each kind of processor.
HAS_AVX512 = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2]

Pointer = Any

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INDEX = ir.IntType(32)


def inner[Function: Callable[..., Any]](function: Function, **options: bool) -> Function:
    """For what only kernels call. It is compiled again for each plain `int` constant it gets."""
    private = njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, **options)
    return cast(Function, private(function))


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """For short functions. Inlining a long one would just slow compilation."""
    return inner(function, forceinline=True)


class _LanesType(types.Type):
    def __init__(self, count: int) -> None:
        super().__init__(f"Lanes{count}")
        self.vector = ir.VectorType(ir.FloatType(), count)


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, numba_type.vector)


_lanes = _LanesType(LANES)


def _vector_at(builder: Any, pointer: Any, index: Any, vector: Any = _VECTOR) -> Any:
    return builder.bitcast(builder.gep(pointer, [index]), vector.as_pointer())


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INDEX, len(order))(order))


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


def vectors_of(count: int) -> tuple[Any, Any]:
    """`load` and `splat` for values of `count` floats, which `store` and `multiply_add` take."""
    lanes = _LanesType(count)

    @intrinsic
    def load(_: Any, pointer: Any, index: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            place = _vector_at(builder, args[0], args[1], lanes.vector)
            return builder.load(place, align=4, typ=lanes.vector)

        return lanes(pointer, types.intp), build

    @intrinsic
    def splat(_: Any, value: Any) -> Any:
        """`value` in every lane."""

        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            first = builder.insert_element(lanes.vector(None), args[0], _INDEX(0))
            return _shuffle(builder, first, first, [0] * count)

        return lanes(types.float32), build

    return load, splat


load, splat = vectors_of(LANES)


@intrinsic
def store(_: Any, pointer: Any, index: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _vector_at(builder, args[0], args[1], vector.vector), align=4)

    return types.void(pointer, types.intp, vector), build


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a × b + c."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(a.vector, [a.vector] * 3)
        name = f"llvm.fmuladd.v{a.vector.count}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return a(a, a, a), build


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums, width = args[0], LANES
        while width := width // 2:
            low, high = (
                _shuffle(builder, sums, sums, list(range(start, start + width)))
                for start in (0, width)
            )
            sums = builder.fadd(low, high)
        return builder.extract_element(sums, _INDEX(0))

    return types.float32(_lanes), build


@intrinsic
def nonzero(_: Any, vector: Any) -> Any:
    """One bit for each lane that is not zero, NaN included."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = builder.fcmp_unordered("!=", args[0], _VECTOR(None))
        return builder.zext(builder.bitcast(lanes, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(_lanes), build


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.int64), build


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest bit that is set."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(True))

    return types.int64(types.int64), build


@intrinsic
def at_least(_: Any, vector: Any, floor: Any) -> Any:
    """The larger of the two in each lane, keeping `vector`'s NaN."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *args), args[1], args[0])

    return vector(vector, vector), build


@intrinsic
def where_positive(_: Any, gate: Any, vector: Any) -> Any:
    """`vector` where `gate` is above zero or NaN, and zero elsewhere: ReLU's gradient."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        zero = _VECTOR(None)
        return builder.select(builder.fcmp_unordered(">", args[0], zero), args[1], zero)

    return _lanes(_lanes, _lanes), build


@intrinsic
def transpose_square(_: Any, source: Any, source_pitch: Any, out: Any, out_pitch: Any) -> Any:
    """Of `LANES` rows and columns. Each round interleaves the upper rows with the lower."""
    half = LANES // 2
    orders = [[start + i // 2 + i % 2 * LANES for i in range(LANES)] for start in (0, half)]

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sources, outs = (
            [_vector_at(builder, start, builder.mul(pitch, pitch.type(i))) for i in range(LANES)]
            for start, pitch in (args[:2], args[2:])
        )
        rows = [builder.load(place, align=4, typ=_VECTOR) for place in sources]
        for _ in range(half.bit_length()):
            pairs = zip(rows[:half], rows[half:], strict=True)
            rows = [_shuffle(builder, *pair, order) for pair in pairs for order in orders]
        for row, place in zip(rows, outs, strict=True):
            builder.store(row, place, align=4)

    return types.void(source, types.intp, out, types.intp), build
