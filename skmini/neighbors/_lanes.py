"""Explicit SIMD for kernels, as Numba intrinsics that LLVM fits to whatever CPU runs them.

*Lanes* are WIDTH float64 values, with `+`, `-`, `*`, `/`, `!=` and `abs` applied lane by lane and
rounded exactly as scalars are. A *tile* is TILE_QUERIES x TILE_ROWS int32 sums held in registers.
A *mask* is an integer with one bit for each lane. Positions in arrays count elements from the
start of a C-contiguous array of any shape.

Intrinsics exist only in compiled code, so this module holds nothing else.
"""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from skmini._core import simd
from skmini._core.simd import HAS_AVX512, I32, I64, emits, intrinsic

HAS_BYTE_PRODUCTS = HAS_AVX512 and "+avx512vnni" in simd.CPU_FEATURES

WIDTH = 16
TILE_QUERIES = 8
TILE_ROWS = 32 if HAS_AVX512 else 8  # a tile fills half of the vector registers

_I16 = ir.IntType(16)
_FLOATS = ir.VectorType(ir.DoubleType(), WIDTH)
_SUMS = ir.VectorType(I32, TILE_ROWS)


class _Registers(types.Type):
    def __init__(self, name: str, layout: ir.Type) -> None:
        super().__init__(name)
        self.layout = layout


@register_model(_Registers)
class _RegistersModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Registers) -> None:
        super().__init__(manager, kind, kind.layout)


_lanes = _Registers("Lanes", _FLOATS)
_tile = _Registers("Tile", ir.ArrayType(_SUMS, TILE_QUERIES))


def _halve(builder: Any, vector: Any, comparison: str) -> Any:
    """Compare a vector's two halves, and keep the winners."""
    half = vector.type.count // 2
    a, b = (simd.pick(builder, vector, range(start, start + half)) for start in (0, half))
    compare = builder.icmp_signed if vector.type.element == I32 else builder.fcmp_ordered
    return builder.select(compare(comparison, a, b), a, b)


def _define_operator(function: Any, arity: int, emit: Callable[..., Any]) -> None:
    def unary(a: Any) -> Any:
        return _lanes if a == _lanes else None

    def binary(a: Any, b: Any) -> Any:
        return _lanes if a == b == _lanes else None

    type_callable(function)(lambda context: unary if arity == 1 else binary)
    lower_builtin(function, *[_lanes] * arity)(lambda _, builder, __, args: emit(builder, *args))


_define_operator(operator.add, 2, ir.IRBuilder.fadd)
_define_operator(operator.sub, 2, ir.IRBuilder.fsub)
_define_operator(operator.mul, 2, ir.IRBuilder.fmul)
_define_operator(operator.truediv, 2, ir.IRBuilder.fdiv)
_define_operator(operator.ne, 2, lambda b, x, y: b.uitofp(b.fcmp_ordered("!=", x, y), _FLOATS))
_define_operator(abs, 1, lambda b, x: simd.call(b, f"llvm.fabs.v{WIDTH}f64", _FLOATS, x))


@intrinsic
def load(_: Any, array: Any, position: Any) -> Any:
    """Read lanes from a float32 or float64 array."""

    def emit(builder: Any, data: Any, position: Any) -> Any:
        values = simd.read(builder, data, position, WIDTH)
        return values if array.dtype == types.float64 else builder.fpext(values, _FLOATS)

    return emits(_lanes, array, types.intp)(emit)


@intrinsic
def store(_: Any, array: Any, position: Any, values: Any) -> Any:
    """Write lanes to a float64 array."""

    def emit(builder: Any, data: Any, position: Any, values: Any) -> None:
        simd.write(builder, values, data, position)

    return emits(types.void, array, types.intp, _lanes)(emit)


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """Put one number in every lane."""
    return emits(_lanes, types.float64)(lambda builder, value: simd.repeat(builder, value, WIDTH))


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    """Take the smaller value in each lane."""
    return emits(_lanes, _lanes, _lanes)(lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """Take the larger value in each lane."""
    return emits(_lanes, _lanes, _lanes)(lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))


@intrinsic
def shift(_: Any, values: Any, following: Any) -> Any:
    """Drop the first lane, and append the first of the following ones."""
    indices = ir.VectorType(I32, WIDTH)(list(range(1, WIDTH + 1)))
    return emits(_lanes, _lanes, _lanes)(lambda b, x, y: b.shuffle_vector(x, y, indices))


@intrinsic
def extremes(_: Any, values: Any) -> Any:
    """Return the least and the greatest of the lanes."""

    def emit(builder: Any, values: Any) -> Any:
        ends = []
        for comparison in "<>":
            left = values
            while left.type.count > 1:
                left = _halve(builder, left, comparison)
            ends.append(builder.extract_element(left, I32(0)))
        return cgutils.pack_array(builder, ends)

    return emits(types.UniTuple(types.float64, 2), _lanes)(emit)


@intrinsic
def floor(_: Any, values: Any) -> Any:
    """Round each lane down to a whole number."""
    return emits(_lanes, _lanes)(lambda b, x: simd.call(b, f"llvm.floor.v{WIDTH}f64", _FLOATS, x))


@intrinsic
def high_word(_: Any, values: Any) -> Any:
    """Read each lane's upper 32 bits as an integer: the sign, the exponent and 20 more."""

    def emit(builder: Any, values: Any) -> Any:
        return builder.sitofp(_high_words(builder, values), _FLOATS)

    return emits(_lanes, _lanes)(emit)


@intrinsic
def from_high_word(_: Any, words: Any) -> Any:
    """Undo `high_word`, for words from 0 to below 2**31; their fractions are dropped."""

    def emit(builder: Any, words: Any) -> Any:
        wide = ir.VectorType(I64, WIDTH)
        bits = builder.zext(builder.fptosi(words, ir.VectorType(I32, WIDTH)), wide)
        return builder.bitcast(builder.shl(bits, wide([32] * WIDTH)), _FLOATS)

    return emits(_lanes, _lanes)(emit)


def _high_words(builder: Any, values: Any) -> Any:
    words = builder.bitcast(values, ir.VectorType(I32, 2 * WIDTH))
    return simd.pick(builder, words, range(1, 2 * WIDTH, 2))


@intrinsic
def at_most(_: Any, values: Any, limit: Any) -> Any:
    """Return the mask of the lanes that do not exceed a number."""

    def emit(builder: Any, values: Any, limit: Any) -> Any:
        return simd.as_mask(
            builder, builder.fcmp_ordered("<=", values, simd.repeat(builder, limit, WIDTH))
        )

    return emits(types.int64, _lanes, types.float64)(emit)


@intrinsic
def lowest(_: Any, values: Any, mask: Any) -> Any:
    """Return the lane of a mask whose value, not negative, is least in its first 15 bits."""

    def emit(builder: Any, values: Any, mask: Any) -> Any:
        words = ir.VectorType(I32, WIDTH)
        keys = builder.and_(_high_words(builder, values), words([-32] * WIDTH))
        keys = builder.or_(keys, words(list(range(WIDTH))))
        bits = builder.trunc(mask, ir.IntType(WIDTH))
        flags = builder.bitcast(bits, ir.VectorType(ir.IntType(1), WIDTH))
        keys = builder.select(flags, keys, words([-1] * WIDTH))
        least = simd.call(builder, f"llvm.vector.reduce.umin.v{WIDTH}i32", I32, keys)
        return builder.zext(builder.and_(least, I32(31)), I64)

    return emits(types.int64, _lanes, types.int64)(emit)


@intrinsic
def first_lane(_: Any, mask: Any) -> Any:
    """Return the position of a mask's lowest set bit."""
    return emits(types.int64, types.int64)(lambda b, mask: b.cttz(mask, ir.IntType(1)(0)))


def _per_query(builder: Any, data: Any, position: Any) -> list[Any]:
    """Read TILE_QUERIES int32 values, and repeat each across a tile's rows."""
    addresses = (builder.gep(data, [builder.add(position, I64(at))]) for at in range(TILE_QUERIES))
    return [simd.repeat(builder, builder.load(address), TILE_ROWS) for address in addresses]


def _add_pair_products(builder: Any, sums: Any, rows: Any, query: Any) -> Any:
    """LLVM turns this pattern into one instruction: vpdpwssd, or pmaddwd on older x86."""
    narrow, wide = (ir.VectorType(kind, 2 * TILE_ROWS) for kind in (_I16, I32))
    products = builder.mul(*(builder.sext(builder.bitcast(v, narrow), wide) for v in (rows, query)))
    even, odd = (simd.pick(builder, products, range(first, 2 * TILE_ROWS, 2)) for first in (0, 1))
    return builder.add(sums, builder.add(even, odd))


def _add_byte_products(builder: Any, sums: Any, rows: Any, query: Any) -> Any:
    halves = []
    for register in (range(16), range(16, 32)):
        start = simd.pick(builder, sums, register)
        factors = (
            builder.bitcast(simd.pick(builder, words, register), ir.VectorType(ir.IntType(8), 64))
            for words in (query, rows)
        )
        halves.append(
            simd.call(builder, "llvm.x86.avx512.vpdpbusd.512", start.type, start, *factors)
        )
    return builder.shuffle_vector(*halves, _SUMS(list(range(TILE_ROWS))))


@intrinsic
def start_tile(_: Any, array: Any, position: Any) -> Any:
    """Start every query's sums from the same TILE_ROWS values of an int32 array."""

    def emit(builder: Any, data: Any, position: Any) -> Any:
        return cgutils.pack_array(
            builder, [simd.read(builder, data, position, TILE_ROWS)] * TILE_QUERIES
        )

    return emits(_tile, array, types.intp)(emit)


@intrinsic
def add_products(_: Any, tile: Any, rows: Any, row: Any, queries: Any, query: Any) -> Any:
    """Add the dot product of each query's word and each row's.

    An int32 word holds two int16. A uint32 word, which needs HAS_BYTE_PRODUCTS, holds four bytes:
    signed ones for rows and unsigned ones for queries.
    """
    add = _add_byte_products if rows.dtype == types.uint32 else _add_pair_products

    def emit(builder: Any, tile: Any, rows: Any, row: Any, queries: Any, query: Any) -> Any:
        words = simd.read(builder, rows, row, TILE_ROWS)
        sums = [
            add(builder, builder.extract_value(tile, at), words, repeated)
            for at, repeated in enumerate(_per_query(builder, queries, query))
        ]
        return cgutils.pack_array(builder, sums)

    return emits(_tile, _tile, rows, types.intp, queries, types.intp)(emit)


@intrinsic
def any_within(_: Any, tile: Any, limits: Any, position: Any) -> Any:
    """Tell whether any sum is at most its query's limit, from an int32 array."""

    def emit(builder: Any, tile: Any, data: Any, position: Any) -> Any:
        flags = []
        for at, limit in enumerate(_per_query(builder, data, position)):
            sums = builder.extract_value(tile, at)
            if TILE_ROWS > 16:  # two registers: a minimum is cheaper than a second comparison
                sums, limit = _halve(builder, sums, "<"), simd.pick(builder, limit, range(16))
            flags.append(builder.icmp_signed("<=", sums, limit))
        return builder.icmp_unsigned(
            "!=", simd.as_mask(builder, reduce(builder.or_, flags)), I64(0)
        )

    return emits(types.boolean, _tile, limits, types.intp)(emit)


@intrinsic
def spill(_: Any, tile: Any, limits: Any, position: Any, sums: Any, masks: Any) -> Any:
    """Write out a tile's int32 sums, and each query's int64 mask of those within its limit.

    Returns the mask of the queries whose own mask is not empty.
    """

    def emit(builder: Any, tile: Any, data: Any, position: Any, sums: Any, masks: Any) -> Any:
        queries = I64(0)
        for at, limit in enumerate(_per_query(builder, data, position)):
            values = builder.extract_value(tile, at)
            simd.write(builder, values, sums, I64(at * TILE_ROWS))
            mask = simd.as_mask(builder, builder.icmp_signed("<=", values, limit))
            builder.store(mask, builder.gep(masks, [I64(at)]))
            found = builder.zext(builder.icmp_unsigned("!=", mask, I64(0)), I64)
            queries = builder.or_(queries, builder.shl(found, I64(at)))
        return queries

    return emits(types.int64, _tile, limits, types.intp, sums, masks)(emit)
