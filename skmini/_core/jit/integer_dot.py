"""Integer matrix products for the quantized search, as Numba intrinsics.

A *tile* is TILE_QUERIES x TILE_ROWS int32 sums, held in registers. *Minima* are the least sum that
each of those queries has had in each of WIDTH lanes; row r of a tile is in lane r % WIDTH.

Points are stored in *words*: an int32 holds two int16 coordinates, and a uint32 holds four bytes.
Bytes need HAS_BYTE_PRODUCTS. A row's are from -BYTE_LIMIT - 1 to BYTE_LIMIT, and a query's are
BYTE_OFFSET less such a number: x86 multiplies signed bytes by unsigned ones, and ARM by signed.
"""

from functools import partial, reduce
from typing import Any

from llvmlite import binding, ir
from numba import types

from skmini._core.jit import codegen
from skmini._core.jit.codegen import CPU_FEATURES, HAS_AVX512, I32, I64, Registers, emits, intrinsic
from skmini._core.jit.vector import WIDTH

_IS_ARM = binding.get_process_triple().startswith(("aarch64", "arm64"))
_REGISTER_BITS = 512 if HAS_AVX512 else 128 if _IS_ARM else 256
_HAS_VNNI = ("+avx512vnni" if HAS_AVX512 else "+avxvnni") in CPU_FEATURES

HAS_BYTE_PRODUCTS = _HAS_VNNI or HAS_AVX512 or not {"+avx2", "+dotprod"}.isdisjoint(CPU_FEATURES)
# Without VNNI, x86 sums four byte products in 16 bits, which full bytes would overflow.
BYTE_LIMIT = 127 if _HAS_VNNI or _IS_ARM else 63
BYTE_OFFSET = -1 if _IS_ARM else BYTE_LIMIT

# A tile fills half of the vector registers.
TILE_QUERIES, TILE_ROWS = (8, 2 * WIDTH) if HAS_AVX512 else (4, WIDTH)
PAIRS_AT_ONCE = 4

# LLVM's names for instructions.
_SDOT = "llvm.aarch64.neon.sdot.v4i32.v16i8"
_VPDPBUSD = f"llvm.x86.avx512.vpdpbusd.{_REGISTER_BITS}"  # AVX-VNNI's too
_PMADDUBSW = "llvm.x86.avx512.pmaddubs.w.512" if HAS_AVX512 else "llvm.x86.avx2.pmadd.ub.sw"
_PMADDWD = "llvm.x86.avx512.pmaddw.d.512" if HAS_AVX512 else "llvm.x86.avx2.pmadd.wd"

_Words = list[tuple[Any, Any]]  # for each word of a step, the rows' and the queries'
_I8, _I16 = ir.IntType(8), ir.IntType(16)
_LEAST = ir.VectorType(I32, WIDTH)
_tile = Registers("Tile", ir.ArrayType(ir.VectorType(I32, TILE_ROWS), TILE_QUERIES))
_minima = Registers("Minima", ir.ArrayType(_LEAST, TILE_QUERIES))


def _split(builder: Any, words: Any, kind: ir.IntType) -> Any:
    """Return words as a vector of their coordinates."""
    return builder.bitcast(words, ir.VectorType(kind, words.type.count * 32 // kind.width))


def _vectors(builder: Any, sums: Any) -> list[Any]:
    """Return one query's sums as vectors of WIDTH."""
    runs = (range(first, first + WIDTH) for first in range(0, TILE_ROWS, WIDTH))
    return [codegen.pick(builder, sums, run) for run in runs]


def _widen(builder: Any, values: Any) -> Any:
    return builder.sext(values, ir.VectorType(I32, values.type.count))


def _add_pair_products(builder: Any, sums: Any, words: _Words, query: int) -> Any:
    """Return `sums` plus the products of each row's word of int16 with one of the queries'."""
    ((rows, queries),) = words
    values = _split(builder, rows, _I16)
    if not _IS_ARM:
        factor = _split(builder, codegen.pick(builder, queries, [query] * TILE_ROWS), _I16)
        factors = _widen(builder, values), _widen(builder, factor)
        return codegen.add_pair_products(builder, sums, *factors)
    for half in (0, 1):  # each becomes multiply-accumulates by one lane: smlal and smlal2
        column = codegen.pick(builder, values, range(half, 2 * TILE_ROWS, 2))
        lane = [2 * query + half] * TILE_ROWS
        factor = codegen.pick(builder, _split(builder, queries, _I16), lane)
        sums = builder.add(sums, builder.mul(_widen(builder, column), _widen(builder, factor)))
    return sums


def _add_byte_products(builder: Any, sums: Any, words: _Words, query: int) -> Any:
    """Return `sums` plus the products of each row's words of bytes with one of the queries'."""
    size, parts = _REGISTER_BITS // 32, []
    for register in (range(first, first + size) for first in range(0, TILE_ROWS, size)):
        total, pairs = codegen.pick(builder, sums, register), []
        for rows, queries in words:
            factor = _split(builder, codegen.pick(builder, queries, [query] * size), _I8)
            values = _split(builder, codegen.pick(builder, rows, register), _I8)
            if _IS_ARM:
                total = codegen.call(builder, _SDOT, total.type, total, values, factor)
            elif _HAS_VNNI:
                total = codegen.call(builder, _VPDPBUSD, total.type, total, factor, values)
            else:
                kind = ir.VectorType(_I16, 2 * size)
                pairs.append(codegen.call(builder, _PMADDUBSW, kind, factor, values))
        if pairs:
            narrow, ones = reduce(builder.add, pairs), pairs[0].type([1] * 2 * size)
            total = builder.add(total, codegen.call(builder, _PMADDWD, total.type, narrow, ones))
        parts.append(total)
    return codegen.concatenate(builder, parts)


def words_per_step(is_bytes: bool) -> int:
    """Return how many words `add_products` takes, which must divide a point's number of them.

    Where x86 has no VNNI, two words of bytes share the widening to 32 bits.
    """
    return 2 if is_bytes and BYTE_LIMIT < 127 else 1


@intrinsic
def step_for(_: Any, rows: Any) -> Any:
    """Return `words_per_step` for an array of words."""
    return emits(types.intp, rows)(lambda *_: I64(words_per_step(rows.dtype == types.uint32)))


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
    """Add the dot products of a step of words, for each query and each row of a tile.

    Each further word is TILE_ROWS on in `rows`, and WIDTH on in `queries`.
    """
    is_bytes = rows.dtype == types.uint32
    add, steps = _add_byte_products if is_bytes else _add_pair_products, words_per_step(is_bytes)

    def emit(builder: Any, tile: Any, rows: Any, row: Any, queries: Any, query: Any) -> Any:
        def read(data: Any, start: Any, offset: int, stride: int, count: int) -> list[Any]:
            places = (builder.add(start, I64(offset + step * stride)) for step in range(steps))
            return [codegen.read(builder, data, place, count) for place in places]

        values, sums = read(rows, row, 0, TILE_ROWS, TILE_ROWS), []
        for at, start in enumerate(codegen.unpack_tuple(builder, tile)):
            # ARM multiplies by one lane of a register; x86 broadcasts from memory at no cost.
            first, count = (0, TILE_QUERIES) if _IS_ARM else (at, 1)
            words = list(zip(values, read(queries, query, first, WIDTH, count), strict=True))
            sums.append(add(builder, start, words, at - first))
        return codegen.make_tuple(builder, sums)

    return emits(_tile, _tile, rows, types.intp, queries, types.intp)(emit)


@intrinsic
def dot_pairs(
    _: Any, rows: Any, queries: Any, n_words: Any, pairs: Any, at: Any, stride: Any
) -> Any:
    """Write dot products of int16 points, stored row by row in a multiple of WIDTH words.

    The int32 array `pairs` has three rows `stride` long: indices of rows, indices of queries, and
    their products, of which this fills PAIRS_AT_ONCE from `at` on.
    """

    def emit(
        builder: Any, rows: Any, queries: Any, n_words: Any, pairs: Any, at: Any, stride: Any
    ) -> None:
        def point(data: Any, position: Any) -> Any:
            index = builder.sext(builder.load(builder.gep(pairs, [position])), I64)
            return builder.gep(data, [builder.mul(index, n_words)])

        places = [builder.add(at, I64(pair)) for pair in range(PAIRS_AT_ONCE)]
        points = [(point(rows, p), point(queries, builder.add(p, stride))) for p in places]
        totals = [codegen.variable(builder, _LEAST(None)) for _ in places]
        with codegen.loop(builder, I64(0), n_words, WIDTH) as word:
            for total, both in zip(totals, points, strict=True):
                words = (codegen.read(builder, each, word, WIDTH) for each in both)
                factors = [_widen(builder, _split(builder, each, _I16)) for each in words]
                builder.store(
                    codegen.add_pair_products(builder, builder.load(total), *factors), total
                )
        sums = codegen.concatenate(builder, [builder.load(total) for total in totals])
        while (size := sums.type.count) > PAIRS_AT_ONCE:
            sums = builder.add(*(codegen.pick(builder, sums, range(i, size, 2)) for i in (0, 1)))
        codegen.write(builder, sums, pairs, builder.add(at, builder.add(stride, stride)))

    return emits(types.void, rows, queries, types.intp, pairs, types.intp, types.intp)(emit)


@intrinsic
def store_sums(_: Any, array: Any, position: Any, stride: Any, sums: Any) -> Any:
    """Write a tile or minima to an int32 array, each query's `stride` after the last one's."""

    def emit(builder: Any, data: Any, position: Any, stride: Any, sums: Any) -> None:
        for values in codegen.unpack_tuple(builder, sums):
            codegen.write(builder, values, data, position)
            position = builder.add(position, stride)

    return emits(types.void, array, types.intp, types.intp, sums)(emit)


@intrinsic
def store_masks(_: Any, array: Any, position: Any, tile: Any, limits: Any, first: Any) -> Any:
    """Write uint16 masks of the sums within `limits[first:]`: each query's for each WIDTH rows."""

    def emit(builder: Any, data: Any, position: Any, tile: Any, limits: Any, first: Any) -> None:
        for at, sums in enumerate(codegen.unpack_tuple(builder, tile)):
            limit = codegen.read(builder, limits, builder.add(first, I64(at)), 1)
            limit = codegen.pick(builder, limit, [0] * WIDTH)
            for run, part in enumerate(_vectors(builder, sums)):
                mask = builder.bitcast(builder.icmp_signed("<=", part, limit), _I16)
                builder.store(
                    mask, builder.gep(data, [builder.add(position, I64(run * TILE_QUERIES + at))])
                )

    return emits(types.void, array, types.intp, _tile, limits, types.intp)(emit)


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
            parts, least = _vectors(builder, sums), builder.extract_value(minima, at)
            lowered.append(reduce(partial(codegen.winner, builder, "<"), parts, least))
        return codegen.make_tuple(builder, lowered)

    return emits(_minima, _minima, _tile)(emit)
