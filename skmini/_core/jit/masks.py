"""Bit masks for kernels: making them from arrays, reading them, and selecting by them.

A *block* is WIDTH neighbouring elements, and a *mask* is an integer with a bit for each. Nothing
checks bounds: an array needs WIDE spare elements after the last one in use.
"""

from typing import Any

from llvmlite import ir
from numba import types

from skmini._core.jit import codegen
from skmini._core.jit.codegen import I32, I64, emits, intrinsic
from skmini._core.jit.vector import WIDTH

WIDE = 2 * WIDTH  # integers are narrower than lanes, so twice as many are compared at once

_INT = types.int64


@intrinsic
def popcount(_: Any, word: Any) -> Any:
    """Count the bits that are set in a 64-bit integer."""
    return emits(_INT, word)(lambda builder, word: builder.ctpop(word))


@intrinsic
def trailing_zeros(_: Any, mask: Any) -> Any:
    """Return the position of a mask's lowest set bit."""
    return emits(_INT, mask)(lambda b, mask: b.cttz(mask, ir.IntType(1)(0)))


@intrinsic
def first_lanes(_: Any, n_lanes: Any) -> Any:
    """Return the mask of the first `n_lanes` lanes, or of all if that is more than there are."""

    def emit(builder: Any, n_lanes: Any) -> Any:
        n_bits = builder.select(builder.icmp_signed("<", n_lanes, I64(WIDTH)), n_lanes, I64(WIDTH))
        return builder.sub(builder.shl(I64(1), n_bits), I64(1))

    return emits(_INT, _INT)(emit)


def _integer_comparison(relation: str) -> Any:
    """Return an intrinsic that gives the mask of an array's next WIDE integers in a relation."""

    def compare_integers(_: Any, array: Any, position: Any, limit: Any) -> Any:
        def emit(builder: Any, data: Any, position: Any, limit: Any) -> Any:
            values = codegen.read(builder, data, position, WIDE)
            compare = builder.icmp_signed if array.dtype.signed else builder.icmp_unsigned
            flags = compare(relation, values, codegen.repeat(builder, limit, WIDE))
            return codegen.as_mask(builder, flags)

        return emits(_INT, array, _INT, array.dtype)(emit)

    return intrinsic(compare_integers)


integers_at_most, integers_at_least = map(_integer_comparison, ("<=", ">="))


@intrinsic
def compress(_: Any, source: Any, start: Any, mask: Any, target: Any, position: Any) -> Any:
    """Write a block to `target` that starts with the values of `source` that a mask marks."""

    def emit(builder: Any, source: Any, start: Any, mask: Any, target: Any, position: Any) -> None:
        _write_marked(builder, codegen.read(builder, source, start, WIDTH), mask, target, position)

    return emits(types.void, source, _INT, _INT, target, _INT)(emit)


@intrinsic
def compress_range(_: Any, mask: Any, first: Any, target: Any, position: Any) -> Any:
    """Like `compress`, for a source of uint32 that counts up from `first`."""

    def emit(builder: Any, mask: Any, first: Any, target: Any, position: Any) -> None:
        firsts = codegen.repeat(builder, first, WIDTH)
        block = builder.add(firsts, firsts.type(list(range(WIDTH))))
        _write_marked(builder, block, mask, target, position)

    return emits(types.void, _INT, types.uint32, target, _INT)(emit)


def _write_marked(builder: Any, block: Any, mask: Any, data: Any, position: Any) -> None:
    """AVX-512 packs a register at a time. Other CPUs write each value, and advance if marked.

    LLVM's portable `vector.compress` is avoided: it crashes when it has to split a vector.
    """
    element = block.type.element
    step = (16 if element == I32 else 8) if codegen.HAS_AVX512 else 1
    is_worth_it = ir.IntType(1)(1) if step > 1 else builder.icmp_signed("!=", mask, I64(0))
    with builder.if_then(is_worth_it):
        for lane in range(0, WIDTH, step):
            part = codegen.pick(builder, block, range(lane, lane + step))
            bits = builder.trunc(builder.lshr(mask, I64(lane)), ir.IntType(step))
            if codegen.HAS_AVX512:
                flags = builder.bitcast(bits, ir.VectorType(ir.IntType(1), step))
                name = f"llvm.x86.avx512.mask.compress.v{step}{element.intrinsic_name}"
                part = codegen.call(builder, name, part.type, part, part, flags)
            codegen.write(builder, part, data, position)
            position = builder.add(position, builder.ctpop(builder.zext(bits, I64)))
