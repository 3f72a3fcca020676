"""Integer matrix products for the quantized search, as Numba intrinsics.

A *tile* is TILE_QUERIES x TILE_ROWS int32 sums, held in registers. *Minima* are the least sum that
each of those queries has had in each of WIDTH lanes; row r of a tile is in lane r % WIDTH.
"""

from functools import partial, reduce
from typing import Any

from llvmlite import ir
from numba import types

from skmini._core.jit import codegen
from skmini._core.jit.codegen import HAS_AVX512, I32, I64, Registers, emits, intrinsic
from skmini._core.jit.vector import WIDTH

HAS_BYTE_PRODUCTS = HAS_AVX512 and "+avx512vnni" in codegen.CPU_FEATURES

# A tile fills half of the vector registers.
TILE_QUERIES, TILE_ROWS = (8, 2 * WIDTH) if HAS_AVX512 else (4, WIDTH)

_I16 = ir.IntType(16)
_LEAST = ir.VectorType(I32, WIDTH)
_tile = Registers("Tile", ir.ArrayType(ir.VectorType(I32, TILE_ROWS), TILE_QUERIES))
_minima = Registers("Minima", ir.ArrayType(_LEAST, TILE_QUERIES))


def _per_query(builder: Any, data: Any, position: Any) -> list[Any]:
    """Read TILE_QUERIES int32 values, and repeat each across a tile's rows."""
    addresses = (builder.gep(data, [builder.add(position, I64(at))]) for at in range(TILE_QUERIES))
    return [codegen.repeat(builder, builder.load(address), TILE_ROWS) for address in addresses]


def _add_pair_products(builder: Any, sums: Any, rows: Any, query: Any) -> Any:
    narrow, wide = (ir.VectorType(kind, 2 * TILE_ROWS) for kind in (_I16, I32))
    factors = (builder.sext(builder.bitcast(words, narrow), wide) for words in (rows, query))
    return codegen.add_pair_products(builder, sums, *factors)


def _add_byte_products(builder: Any, sums: Any, rows: Any, query: Any) -> Any:
    halves = []
    for register in (range(16), range(16, 32)):
        start = codegen.pick(builder, sums, register)
        factors = (
            builder.bitcast(
                codegen.pick(builder, words, register), ir.VectorType(ir.IntType(8), 64)
            )
            for words in (query, rows)
        )
        halves.append(
            codegen.call(builder, "llvm.x86.avx512.vpdpbusd.512", start.type, start, *factors)
        )
    return codegen.concatenate(builder, *halves)


@intrinsic
def start_tile(_: Any, array: Any, position: Any) -> Any:
    """Start every query's sums from the same TILE_ROWS values of an int32 array."""

    def emit(builder: Any, data: Any, position: Any) -> Any:
        return codegen.make_tuple(
            builder, [codegen.read(builder, data, position, TILE_ROWS)] * TILE_QUERIES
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
        words = codegen.read(builder, rows, row, TILE_ROWS)
        sums = [
            add(builder, builder.extract_value(tile, at), words, repeated)
            for at, repeated in enumerate(_per_query(builder, queries, query))
        ]
        return codegen.make_tuple(builder, sums)

    return emits(_tile, _tile, rows, types.intp, queries, types.intp)(emit)


@intrinsic
def store_sums(_: Any, array: Any, position: Any, stride: Any, sums: Any) -> Any:
    """Write a tile or minima to an int32 array, each query's `stride` after the last one's."""

    def emit(builder: Any, data: Any, position: Any, stride: Any, sums: Any) -> None:
        for values in codegen.unpack_tuple(builder, sums):
            codegen.write(builder, values, data, position)
            position = builder.add(position, stride)

    return emits(types.void, array, types.intp, types.intp, sums)(emit)


@intrinsic
def start_minima(_: Any) -> Any:
    """Return minima that no sum exceeds."""
    highest = [_LEAST([2**31 - 1] * WIDTH)] * TILE_QUERIES
    return emits(_minima)(lambda builder: codegen.make_tuple(builder, highest))


@intrinsic
def lower_minima(_: Any, minima: Any, tile: Any) -> Any:
    """Return the minima with a tile's sums taken into account."""

    def emit(builder: Any, minima: Any, tile: Any) -> Any:
        lowered = []
        for at, sums in enumerate(codegen.unpack_tuple(builder, tile)):
            runs = (range(first, first + WIDTH) for first in range(0, TILE_ROWS, WIDTH))
            parts = [codegen.pick(builder, sums, run) for run in runs]
            least = builder.extract_value(minima, at)
            lowered.append(reduce(partial(codegen.winner, builder, "<"), parts, least))
        return codegen.make_tuple(builder, lowered)

    return emits(_minima, _minima, _tile)(emit)
