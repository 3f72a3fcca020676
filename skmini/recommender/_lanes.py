"""The SIMD steps that LLVM does not find by itself, as Numba intrinsics.

A *block* is WIDTH neighbouring elements, and a *mask* is an integer with a bit for each. Nothing
checks bounds: an array needs a block of spare elements after the last one in use.

Intrinsics exist only in compiled code, so this module holds nothing else.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from skmini._core import simd
from skmini._core.simd import I32, I64, emits, intrinsic

WIDTH = 16
TILE = 32  # users in a row of a dense tile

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


@intrinsic
def combine_rows(_: Any, tile: Any, rows: Any, factors: Any, n: Any, out: Any, at: Any) -> Any:
    """Write to `out[at:]` the sum of `factors[i] * tile[rows[i]]` for i below `n`.

    The tile has rows of TILE float64 values, and the sums stay in registers.
    """

    def emit(builder: Any, tile: Any, rows: Any, factors: Any, n: Any, out: Any, at: Any) -> None:
        total = cgutils.alloca_once_value(builder, ir.VectorType(ir.DoubleType(), TILE)(None))
        with cgutils.for_range(builder, n) as loop:
            row, factor = (builder.load(builder.gep(a, [loop.index])) for a in (rows, factors))
            values = simd.read(builder, tile, builder.mul(row, I64(TILE)), TILE)
            product = builder.fmul(values, simd.repeat(builder, factor, TILE))
            builder.store(builder.fadd(builder.load(total), product), total)
        simd.write(builder, builder.load(total), out, at)

    return emits(types.void, tile, rows, factors, _INT, out, _INT)(emit)


@intrinsic
def prefetch(_: Any, values: Any, position: Any) -> Any:
    """Start loading an element into the cache. It may lie past the end."""

    def emit(builder: Any, values: Any, position: Any) -> None:
        address = builder.bitcast(builder.gep(values, [position]), cgutils.voidptr_t)
        to_read, second_level, is_data = I32(0), I32(2), I32(1)
        name = "llvm.prefetch.p0"
        simd.call(builder, name, ir.VoidType(), address, to_read, second_level, is_data)

    return emits(types.void, values, _INT)(emit)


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
