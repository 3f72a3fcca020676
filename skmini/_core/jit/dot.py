"""Dot products and weighted sums of rows, in the SIMD forms that LLVM does not find by itself."""

from typing import Any

from llvmlite import ir
from numba import types

from skmini._core.jit import codegen
from skmini._core.jit.codegen import I32, I64, emits, intrinsic
from skmini._core.jit.vector import WIDTH

MOST_BYTES = 1 << 14  # in a call of `dot_bytes`

_INT = types.int64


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

    `width` must be a constant, since the sums stay in registers. They have the dtype of `out`.
    """
    count = width.literal_value

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        cells, picks, weights, sums = (
            context.make_array(signature.args[at])(context, builder, values[at])
            for at in (0, 2, 3, 5)
        )
        stride, kind = builder.extract_value(cells.shape, 1), sums.data.type.pointee
        total = codegen.variable(builder, ir.VectorType(kind, count)(None))
        with codegen.loop(builder, I64(0), values[4]) as at:
            row, factor = (builder.load(builder.gep(a.data, [at])) for a in (picks, weights))
            start = builder.add(builder.mul(builder.zext(row, I64), stride), values[1])
            block = codegen.read(builder, cells.data, start, count)
            factor = codegen.repeat(builder, _widen(builder, factor, factors.dtype, kind), count)
            _add_product(builder, total, _widen(builder, block, table.dtype, factor.type), factor)
        codegen.write(builder, builder.load(total), sums.data, I64(0))

    return types.void(table, _INT, rows, factors, _INT, out, width), generate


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
            return _sum_lanes(builder, builder.load(total))

        middle = builder.and_(n, I64(-WIDTH))
        return builder.fadd(sum_products(I64(0), middle, WIDTH), sum_products(middle, n, 1))

    return emits(types.float64, left, right, _INT)(emit)


@intrinsic
def dot_bytes(_: Any, values: Any, low: Any, high: Any, n: Any) -> Any:
    """Return the sum of `values[:n] * (low[:n] + 65536 * high[:n])`, for uint8 and int16.

    `n` is a multiple of 2 * WIDTH. Each lane adds up in 32 bits, which hold MOST_BYTES values
    of up to 64. LLVM makes one instruction of the products and their sums in pairs.
    """

    def emit(builder: Any, values: Any, low: Any, high: Any, n: Any) -> Any:
        count = 2 * WIDTH
        lanes, pairs = ir.VectorType(I32, WIDTH), ir.VectorType(I32, count)
        totals = [codegen.variable(builder, lanes(None)) for _ in (low, high)]
        with codegen.loop(builder, I64(0), n, count) as at:
            x = builder.zext(codegen.read(builder, values, at, count), pairs)
            for half, total in zip((low, high), totals, strict=True):
                product = builder.mul(
                    x, builder.sext(codegen.read(builder, half, at, count), pairs)
                )
                even, odd = (codegen.pick(builder, product, range(i, count, 2)) for i in (0, 1))
                builder.store(builder.add(builder.load(total), builder.add(even, odd)), total)
        lows, highs = (builder.sext(builder.load(t), ir.VectorType(I64, WIDTH)) for t in totals)
        return _sum_lanes(builder, builder.add(lows, builder.shl(highs, highs.type(16))))

    return emits(_INT, values, low, high, _INT)(emit)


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


def _sum_lanes(builder: Any, vector: Any) -> Any:
    add = builder.fadd if _is_float(vector.type) else builder.add
    while half := vector.type.count // 2:
        vector = add(*(codegen.pick(builder, vector, range(at, at + half)) for at in (0, half)))
    return builder.extract_element(vector, I32(0))


def _is_float(kind: ir.Type) -> bool:
    return getattr(kind, "element", kind) == ir.DoubleType()
