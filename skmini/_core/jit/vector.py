"""Vectors of floats for kernels, as Numba intrinsics that LLVM fits to whatever CPU runs them.

*Lanes* are WIDTH float64 values, with `+`, `-`, `*`, `/`, `!=` and `abs` applied lane by lane and
rounded exactly as scalars are. A *mask* is an integer with one bit for each lane. Positions in
arrays count elements from the start of a C-contiguous array of any shape.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, type_callable

from skmini._core.jit import codegen
from skmini._core.jit.codegen import I32, I64, Registers, emits, intrinsic

WIDTH = 16
COLUMNS_PER_LOAD = 4

_FLOATS = ir.VectorType(ir.DoubleType(), WIDTH)
_WORDS = ir.VectorType(I32, WIDTH)


_OPERATORS: dict[Any, Callable[..., Any]] = {
    operator.add: ir.IRBuilder.fadd,
    operator.sub: ir.IRBuilder.fsub,
    operator.mul: ir.IRBuilder.fmul,
    operator.truediv: ir.IRBuilder.fdiv,
    operator.ne: lambda b, x, y: b.uitofp(b.fcmp_ordered("!=", x, y), _FLOATS),
    abs: lambda b, x: codegen.call(b, f"llvm.fabs.v{WIDTH}f64", _FLOATS, x),
}
_lanes = Registers("Lanes", _FLOATS, _OPERATORS)


def _define_operator(function: Any, emit: Callable[..., Any]) -> None:
    def unary(a: Any) -> Any:
        return _lanes if a == _lanes else None

    def binary(a: Any, b: Any) -> Any:
        return _lanes if a == b == _lanes else None

    typer, arity = (unary, 1) if function is abs else (binary, 2)
    type_callable(function)(lambda context: typer)
    lower_builtin(function, *[_lanes] * arity)(lambda _, builder, __, args: emit(builder, *args))


for _operator in _OPERATORS.items():
    _define_operator(*_operator)


@intrinsic
def load(_: Any, array: Any, position: Any) -> Any:
    """Read lanes from a float64, float32 or int32 array."""

    def emit(builder: Any, data: Any, position: Any) -> Any:
        values = codegen.read(builder, data, position, WIDTH)
        return (builder.sitofp if array.dtype == types.int32 else builder.fpext)(values, _FLOATS)

    return emits(_lanes, array, types.intp)(emit)


@intrinsic
def store(_: Any, array: Any, position: Any, values: Any) -> Any:
    """Write lanes to a float32 or float64 array, or whole numbers that fit to an int16 one."""

    def emit(builder: Any, data: Any, position: Any, values: Any) -> None:
        if array.dtype == types.float32:
            values = builder.fptrunc(values, ir.VectorType(ir.FloatType(), WIDTH))
        elif array.dtype == types.int16:
            values = builder.fptosi(values, _WORDS)
            values = builder.trunc(values, ir.VectorType(data.type.pointee, WIDTH))
        codegen.write(builder, values, data, position)

    return emits(types.void, array, types.intp, _lanes)(emit)


@intrinsic
def store_words(_: Any, array: Any, position: Any, parts: Any) -> Any:
    """Write 32-bit words, each made of two int16 or four int8 from a tuple of whole lanes."""
    n_bits = 32 // len(parts)

    def emit(builder: Any, data: Any, position: Any, parts: Any) -> None:
        words = _WORDS(None)
        for at, values in enumerate(codegen.unpack_tuple(builder, parts)):
            bits = builder.and_(builder.fptosi(values, _WORDS), _WORDS([2**n_bits - 1] * WIDTH))
            words = builder.or_(words, builder.shl(bits, _WORDS([at * n_bits] * WIDTH)))
        codegen.write(builder, words, data, position)

    return emits(types.void, array, types.intp, parts)(emit)


@intrinsic
def row_starts(_: Any, numbers: Any, first: Any, stop: Any, n_columns: Any) -> Any:
    """Return where the rows `numbers[first:stop]` start: WIDTH to read, and WIDTH to read next.

    If there are too few, the last repeats.
    """

    def emit(builder: Any, data: Any, first: Any, stop: Any, n_columns: Any) -> Any:
        last, starts = builder.sub(stop, I64(1)), []
        for lane in range(2 * WIDTH):
            at = builder.add(first, I64(lane))
            at = builder.select(builder.icmp_signed("<", at, last), at, last)
            number = builder.sext(builder.load(builder.gep(data, [at])), I64)
            starts.append(builder.mul(number, n_columns))
        return codegen.make_tuple(builder, starts)

    return emits(types.UniTuple(types.intp, 2 * WIDTH), numbers, *[types.intp] * 3)(emit)


@intrinsic
def load_across(_: Any, array: Any, starts: Any, column: Any, n_columns: Any) -> Any:
    """Read COLUMNS_PER_LOAD columns of the rows at `starts`, as lanes. Past the last come zeros.

    The same columns of the next rows are prefetched, since no CPU foresees so many streams.
    """

    def emit(builder: Any, data: Any, starts: Any, column: Any, n_columns: Any) -> Any:
        left = builder.sub(n_columns, column)
        origin = builder.gep(data, [column])
        addresses = [builder.gep(origin, [at]) for at in codegen.unpack_tuple(builder, starts)]
        in_line = builder.and_(column, I64(512 // array.dtype.bitwidth - 1))
        with builder.if_then(builder.icmp_signed("==", in_line, I64(0))):
            for address in addresses[WIDTH:]:
                codegen.prefetch(builder, address)
        pieces = codegen.read_first(builder, addresses[:WIDTH], left, COLUMNS_PER_LOAD)
        columns = [codegen.concatenate(builder, pieces)]
        while len(columns) < COLUMNS_PER_LOAD:  # by halves, which takes the fewest shuffles
            halves = [range(first, columns[0].type.count, 2) for first in (0, 1)]
            columns = [codegen.pick(builder, values, half) for half in halves for values in columns]
        return codegen.make_tuple(builder, [builder.fpext(each, _FLOATS) for each in columns])

    result = types.UniTuple(_lanes, COLUMNS_PER_LOAD)
    return emits(result, array, starts, types.intp, types.intp)(emit)


@intrinsic
def load_first(_: Any, array: Any, position: Any, count: Any) -> Any:
    """Read up to `count` lanes from a float array. The rest are zeros, and are not read."""

    def emit(builder: Any, data: Any, position: Any, count: Any) -> Any:
        (values,) = codegen.read_first(builder, [builder.gep(data, [position])], count, WIDTH)
        return builder.fpext(values, _FLOATS)

    return emits(_lanes, array, types.intp, types.intp)(emit)


@intrinsic
def prefetch(_: Any, values: Any, position: Any) -> Any:
    """Start loading an element into the cache. It may lie past the end."""
    signature = emits(types.void, values, types.int64)
    return signature(lambda b, data, at: codegen.prefetch(b, b.gep(data, [at])))


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """Put one number in every lane."""
    return emits(_lanes, types.float64)(lambda b, value: codegen.repeat(b, value, WIDTH))


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    """Take the smaller value in each lane."""
    return emits(_lanes, _lanes, _lanes)(lambda b, x, y: codegen.winner(b, "<", x, y))


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """Take the larger value in each lane."""
    return emits(_lanes, _lanes, _lanes)(lambda b, x, y: codegen.winner(b, ">", x, y))


@intrinsic
def shift(_: Any, values: Any, following: Any) -> Any:
    """Drop the first lane, and append the first of the following ones."""
    indices = _WORDS(list(range(1, WIDTH + 1)))
    return emits(_lanes, _lanes, _lanes)(lambda b, x, y: b.shuffle_vector(x, y, indices))


@intrinsic
def extremes(_: Any, values: Any) -> Any:
    """Return the least and the greatest of the lanes."""

    def emit(builder: Any, values: Any) -> Any:
        picks = (partial(codegen.winner, builder, relation) for relation in "<>")
        ends = [codegen.reduce_lanes(builder, values, pick) for pick in picks]
        return codegen.make_tuple(builder, ends)

    return emits(types.UniTuple(types.float64, 2), _lanes)(emit)


@intrinsic
def total(_: Any, values: Any) -> Any:
    """Return the sum of the lanes, added half to half."""
    return emits(types.float64, _lanes)(lambda b, values: codegen.reduce_lanes(b, values, b.fadd))


@intrinsic
def floor(_: Any, values: Any) -> Any:
    """Round each lane down to a whole number."""
    return emits(_lanes, _lanes)(
        lambda b, x: codegen.call(b, f"llvm.floor.v{WIDTH}f64", _FLOATS, x)
    )


@intrinsic
def high_word(_: Any, values: Any) -> Any:
    """Read each lane's upper 32 bits as an integer: the sign, the exponent and 20 more."""
    return emits(_lanes, _lanes)(lambda b, values: b.sitofp(_high_words(b, values), _FLOATS))


@intrinsic
def from_high_word(_: Any, words: Any) -> Any:
    """Undo `high_word`, for words from 0 to below 2**31; their fractions are dropped."""

    def emit(builder: Any, words: Any) -> Any:
        wide = ir.VectorType(I64, WIDTH)
        bits = builder.zext(builder.fptosi(words, _WORDS), wide)
        return builder.bitcast(builder.shl(bits, wide([32] * WIDTH)), _FLOATS)

    return emits(_lanes, _lanes)(emit)


def _high_words(builder: Any, values: Any) -> Any:
    words = builder.bitcast(values, ir.VectorType(I32, 2 * WIDTH))
    return codegen.pick(builder, words, range(1, 2 * WIDTH, 2))


def _comparison(relation: str) -> Any:
    """Return an intrinsic `(values, limit)` that gives the mask of the lanes in that relation."""

    def emit(builder: Any, values: Any, limit: Any) -> Any:
        limits = codegen.repeat(builder, limit, WIDTH)
        return codegen.as_mask(builder, builder.fcmp_ordered(relation, values, limits))

    return intrinsic(lambda _, values, limit: emits(types.int64, _lanes, types.float64)(emit))


at_most, above, below = map(_comparison, ("<=", ">", "<"))


@intrinsic
def lowest(_: Any, values: Any, mask: Any) -> Any:
    """Return the lane of a mask whose value, not negative, is least in its first 15 bits."""

    def emit(builder: Any, values: Any, mask: Any) -> Any:
        keys = builder.and_(_high_words(builder, values), _WORDS([-32] * WIDTH))
        keys = builder.or_(keys, _WORDS(list(range(WIDTH))))
        bits = builder.trunc(mask, ir.IntType(WIDTH))
        flags = builder.bitcast(bits, ir.VectorType(ir.IntType(1), WIDTH))
        keys = builder.select(flags, keys, _WORDS([-1] * WIDTH))
        least = codegen.call(builder, f"llvm.vector.reduce.umin.v{WIDTH}i32", I32, keys)
        return builder.zext(builder.and_(least, I32(31)), I64)

    return emits(types.int64, _lanes, types.int64)(emit)
