"""The SIMD steps that LLVM does not find by itself, as Numba intrinsics.

A *block* is WIDTH neighbouring elements, and a *mask* is an integer with a bit for each. Nothing
checks bounds: an array needs a block of spare elements after the last one in use (see `padded`).

Intrinsics exist only in compiled code, so this module holds nothing else.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from skmini._core.jit import ir as simd
from skmini._core.jit.ir import I32, I64, emits, intrinsic

WIDTH = 16
GRADE_WIDTH = 32  # a block of 16-bit grades
MOST_BYTES = 1 << 14  # in a call of `dot_bytes`

_INT = types.int64


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    """Count the bits that are set in a 64-bit integer."""
    return emits(_INT, word)(lambda builder, word: builder.ctpop(word))


@intrinsic
def compare(_: Any, values: Any, start: Any, bound: Any) -> Any:
    """Return two masks of a float64 block: the values above a bound, and those below it."""

    def emit(builder: Any, values: Any, start: Any, bound: Any) -> Any:
        block, bounds = simd.read(builder, values, start, WIDTH), simd.repeat(builder, bound, WIDTH)
        masks = [simd.as_mask(builder, builder.fcmp_ordered(sign, block, bounds)) for sign in "><"]
        return cgutils.pack_array(builder, masks)

    return emits(types.UniTuple(_INT, 2), values, _INT, types.float64)(emit)


@intrinsic
def reaching(_: Any, grades: Any, start: Any, bound: Any) -> Any:
    """Return the mask of the values in a block of grades that are at least `bound`."""

    def emit(builder: Any, grades: Any, start: Any, bound: Any) -> Any:
        block = simd.read(builder, grades, start, GRADE_WIDTH)
        bounds = simd.repeat(builder, bound, GRADE_WIDTH)
        return simd.as_mask(builder, builder.icmp_unsigned(">=", block, bounds))

    return emits(_INT, grades, _INT, types.uint16)(emit)


@intrinsic
def pack(_: Any, source: Any, start: Any, mask: Any, target: Any, position: Any) -> Any:
    """Write a block to `target` that starts with the values of `source` that a mask marks."""

    def emit(builder: Any, source: Any, start: Any, mask: Any, target: Any, position: Any) -> None:
        _write_marked(builder, simd.read(builder, source, start, WIDTH), mask, target, position)

    return emits(types.void, source, _INT, _INT, target, _INT)(emit)


@intrinsic
def list_lanes(_: Any, mask: Any, first: Any, target: Any, position: Any) -> Any:
    """Like `pack`, for a source of uint32 that counts up from `first`."""

    def emit(builder: Any, mask: Any, first: Any, target: Any, position: Any) -> None:
        firsts = simd.repeat(builder, first, WIDTH)
        block = builder.add(firsts, firsts.type(list(range(WIDTH))))
        _write_marked(builder, block, mask, target, position)

    return emits(types.void, _INT, types.uint32, target, _INT)(emit)


@intrinsic
def scale(_: Any, source: Any, start: Any, factor: Any, target: Any, position: Any) -> Any:
    """Write a block of unsigned integers, times a factor, to a `target` of 32-bit integers."""

    def emit(builder: Any, source: Any, start: Any, factor: Any, target: Any, at: Any) -> None:
        factors = simd.repeat(builder, factor, WIDTH)
        block = builder.zext(simd.read(builder, source, start, WIDTH), factors.type)
        simd.write(builder, builder.mul(block, factors), target, at)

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
        total = cgutils.alloca_once_value(builder, ir.VectorType(kind, count)(None))
        with cgutils.for_range(builder, values[4]) as loop:
            row, factor = (
                builder.load(builder.gep(a.data, [loop.index])) for a in (picks, weights)
            )
            start = builder.add(builder.mul(builder.zext(row, I64), stride), values[1])
            block = simd.read(builder, cells.data, start, count)
            factor = simd.repeat(builder, _widen(builder, factor, factors.dtype, kind), count)
            _add_product(builder, total, _widen(builder, block, table.dtype, factor.type), factor)
        simd.write(builder, builder.load(total), sums.data, I64(0))

    return types.void(table, _INT, rows, factors, _INT, out, width), generate


@intrinsic
def dot(_: Any, left: Any, right: Any, n: Any) -> Any:
    """Return the float64 sum of `left[:n] * right[:n]`. The arrays need no spare elements.

    The order of the additions is the same on every CPU.
    """

    def emit(builder: Any, a: Any, b: Any, n: Any) -> Any:
        def sum_products(start: Any, stop: Any, count: int) -> Any:
            kind = ir.VectorType(ir.DoubleType(), count)
            total = cgutils.alloca_once_value(builder, kind(None))
            with cgutils.for_range_slice(builder, start, stop, I64(count)) as (at, _):
                x = _widen(builder, simd.read(builder, a, at, count), left.dtype, kind)
                y = _widen(builder, simd.read(builder, b, at, count), right.dtype, kind)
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
        totals = [cgutils.alloca_once_value(builder, lanes(None)) for _ in (low, high)]
        with cgutils.for_range_slice(builder, I64(0), n, I64(count)) as (at, _):
            x = builder.zext(simd.read(builder, values, at, count), pairs)
            for half, total in zip((low, high), totals, strict=True):
                product = builder.mul(x, builder.sext(simd.read(builder, half, at, count), pairs))
                even, odd = (simd.pick(builder, product, range(i, count, 2)) for i in (0, 1))
                builder.store(builder.add(builder.load(total), builder.add(even, odd)), total)
        lows, highs = (builder.sext(builder.load(t), ir.VectorType(I64, WIDTH)) for t in totals)
        return _sum_lanes(builder, builder.add(lows, builder.shl(highs, highs.type(16))))

    return emits(_INT, values, low, high, _INT)(emit)


@intrinsic
def prefetch(_: Any, values: Any, position: Any) -> Any:
    """Start loading an element into the cache. It may lie past the end."""

    def emit(builder: Any, values: Any, position: Any) -> None:
        address = builder.bitcast(builder.gep(values, [position]), cgutils.voidptr_t)
        to_read, second_level, is_data = I32(0), I32(2), I32(1)
        name = "llvm.prefetch.p0"
        simd.call(builder, name, ir.VoidType(), address, to_read, second_level, is_data)

    return emits(types.void, values, _INT)(emit)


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
        vector = add(*(simd.pick(builder, vector, range(at, at + half)) for at in (0, half)))
    return builder.extract_element(vector, I32(0))


def _is_float(kind: ir.Type) -> bool:
    return getattr(kind, "element", kind) == ir.DoubleType()


def _write_marked(builder: Any, block: Any, mask: Any, data: Any, position: Any) -> None:
    """AVX-512 packs a register at a time. Other CPUs write each value, and advance if marked.

    LLVM's portable `vector.compress` is avoided: it crashes when it has to split a vector.
    """
    element = block.type.element
    step = (16 if element == I32 else 8) if simd.HAS_AVX512 else 1
    is_worth_it = cgutils.true_bit if simd.HAS_AVX512 else cgutils.is_not_null(builder, mask)
    with builder.if_then(is_worth_it):
        for lane in range(0, WIDTH, step):
            part = simd.pick(builder, block, range(lane, lane + step))
            bits = builder.trunc(builder.lshr(mask, I64(lane)), ir.IntType(step))
            if simd.HAS_AVX512:
                flags = builder.bitcast(bits, ir.VectorType(ir.IntType(1), step))
                name = f"llvm.x86.avx512.mask.compress.v{step}{element.intrinsic_name}"
                part = simd.call(builder, name, part.type, part, part, flags)
            simd.write(builder, part, data, position)
            position = builder.add(position, builder.ctpop(builder.zext(bits, I64)))
