"""Dot products and weighted sums of rows, in the SIMD forms that LLVM does not find by itself."""

from typing import Any

from llvmlite import ir
from numba import types

from skmini._core.jit import codegen
from skmini._core.jit.codegen import I32, I64, emits, intrinsic
from skmini._core.jit.vector import WIDTH

_INT = types.int64
_I16 = ir.IntType(16)
_SHORTS = 2 * WIDTH  # int16 values in a register
_ROWS_AT_ONCE = 4


@intrinsic
def scale(_: Any, source: Any, start: Any, factor: Any, target: Any, position: Any) -> Any:
    """Write WIDTH unsigned integers, times a factor, to a `target` of 32-bit integers."""

    def emit(builder: Any, source: Any, start: Any, factor: Any, target: Any, at: Any) -> None:
        factors = codegen.repeat(builder, factor, WIDTH)
        block = builder.zext(codegen.read(builder, source, start, WIDTH), factors.type)
        codegen.write(builder, builder.mul(block, factors), target, at)

    return emits(types.void, source, _INT, types.int32, target, _INT)(emit)


@intrinsic(prefer_literal=True)
def combine_rows(
    _: Any, table: Any, first: Any, rows: Any, factors: Any, n: Any, out: Any, width: Any
) -> Any:
    """Write to `out` the sum of `factors[i] * table[rows[i], first:first + width]` for i below `n`.

    `width` must be a constant power of 2, since the sums stay in registers. They have the
    dtype of `out`.
    """
    count = width.literal_value

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        cells, picks, weights, sums = (
            context.make_array(signature.args[at])(context, builder, values[at])
            for at in (0, 2, 3, 5)
        )
        stride, kind = builder.extract_value(cells.shape, 1), sums.data.type.pointee
        total = codegen.variable(builder, ir.VectorType(kind, count)(None))

        def read(at: Any, element: ir.Type) -> tuple[Any, Any]:
            row, factor = (builder.load(builder.gep(a.data, [at])) for a in (picks, weights))
            start = builder.add(builder.mul(builder.zext(row, I64), stride), values[1])
            block = codegen.read(builder, cells.data, start, count)
            block = _widen(builder, block, table.dtype, ir.VectorType(element, count))
            return block, _widen(builder, factor, factors.dtype, element)

        n_paired = I64(0)
        if {table.dtype, factors.dtype} <= {types.uint8, types.int16} and not count % _SHORTS:
            n_paired = builder.and_(values[4], I64(-_ROWS_AT_ONCE))
            builder.store(_combine_in_pairs(builder, read, n_paired, count), total)
        with codegen.loop(builder, n_paired, values[4]) as at:
            block, factor = read(at, kind)
            _add_product(builder, total, block, codegen.repeat(builder, factor, count))
        codegen.write(builder, builder.load(total), sums.data, I64(0))

    return types.void(table, _INT, rows, factors, _INT, out, width), generate


def _combine_in_pairs(builder: Any, read: Any, n: Any, count: int) -> Any:
    """Return the int32 sums of `combine_rows` for 16-bit rows, which multiply fastest in pairs."""

    def shuffle(a: Any, b: Any, order: list[int]) -> Any:
        return builder.shuffle_vector(a, b, ir.VectorType(I32, len(order))(order))

    # x86 interleaves two rows in one instruction if the columns may come out in this order.
    orders = [
        [block + at for block in range(first, first + _SHORTS, 8) for at in range(half, half + 4)]
        for first in range(0, count, _SHORTS)
        for half in (0, 4)
    ]
    wide, zeros = ir.VectorType(I32, _SHORTS), ir.VectorType(I32, WIDTH)(None)
    # Two sets of totals, so that one pair's products need not wait for the last's.
    halves = [[codegen.variable(builder, zeros) for _ in orders] for _ in range(2)]
    with codegen.loop(builder, I64(0), n, _ROWS_AT_ONCE) as at:
        for first, totals in zip((0, 2), halves, strict=True):
            (a, x), (b, y) = (read(builder.add(at, I64(first + step)), _I16) for step in (0, 1))
            word = builder.or_(builder.zext(x, I32), builder.shl(builder.zext(y, I32), I32(16)))
            both = codegen.repeat(builder, word, WIDTH)
            both = builder.sext(builder.bitcast(both, ir.VectorType(_I16, _SHORTS)), wide)
            for order, total in zip(orders, totals, strict=True):
                pairs = shuffle(a, b, [column + side for column in order for side in (0, count)])
                factors = builder.sext(pairs, wide), both
                builder.store(
                    codegen.add_pair_products(builder, builder.load(total), *factors), total
                )
    sums = builder.add(
        *(codegen.concatenate(builder, [*map(builder.load, each)]) for each in halves)
    )
    columns = [column for order in orders for column in order]
    return shuffle(sums, sums, [columns.index(column) for column in range(count)])


@intrinsic
def dot(_: Any, left: Any, right: Any, n: Any) -> Any:
    """Return the float64 sum of `left[:n] * right[:n]`. The arrays need no spare elements.

    The order of the additions is the same on every CPU.
    """

    def emit(builder: Any, a: Any, b: Any, n: Any) -> Any:
        def sum_products(start: Any, stop: Any, count: int) -> Any:
            kind = ir.VectorType(ir.DoubleType(), count)
            total = codegen.variable(builder, kind(None))
            with codegen.loop(builder, start, stop, count) as at:
                x = _widen(builder, codegen.read(builder, a, at, count), left.dtype, kind)
                y = _widen(builder, codegen.read(builder, b, at, count), right.dtype, kind)
                _add_product(builder, total, x, y)
            return codegen.reduce_lanes(builder, builder.load(total), builder.fadd)

        middle = builder.and_(n, I64(-WIDTH))
        return builder.fadd(sum_products(I64(0), middle, WIDTH), sum_products(middle, n, 1))

    return emits(types.float64, left, right, _INT)(emit)


@intrinsic
def dot_bytes(_: Any, values: Any, factors: Any, n: Any) -> Any:
    """Return the int32 sum of `values[:n] * factors[:n]`, for uint8 and int16.

    `n` is a multiple of 2 * WIDTH.
    """

    def emit(builder: Any, values: Any, factors: Any, n: Any) -> Any:
        wide = ir.VectorType(I32, _SHORTS)
        total = codegen.variable(builder, ir.VectorType(I32, WIDTH)(None))
        with codegen.loop(builder, I64(0), n, _SHORTS) as at:
            x = builder.zext(codegen.read(builder, values, at, _SHORTS), wide)
            y = builder.sext(codegen.read(builder, factors, at, _SHORTS), wide)
            builder.store(codegen.add_pair_products(builder, builder.load(total), x, y), total)
        return codegen.reduce_lanes(builder, builder.load(total), builder.add)

    return emits(types.int32, values, factors, _INT)(emit)


def _widen(builder: Any, value: Any, dtype: Any, kind: ir.Type) -> Any:
    """Convert a number or a vector of some dtype to an LLVM type that holds it exactly."""
    if value.type == kind:
        return value
    if _is_float(kind):
        return builder.sitofp(value, kind)
    return builder.sext(value, kind) if dtype.signed else builder.zext(value, kind)


def _add_product(builder: Any, total: Any, x: Any, y: Any) -> None:
    add, times = (builder.fadd, builder.fmul) if _is_float(x.type) else (builder.add, builder.mul)
    builder.store(add(builder.load(total), times(x, y)), total)


def _is_float(kind: ir.Type) -> bool:
    return getattr(kind, "element", kind) == ir.DoubleType()
