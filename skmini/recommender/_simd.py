"""The SIMD steps that LLVM does not find by itself, as Numba intrinsics.

Each function's body says what the step does, and runs only when compilation is off. Compiled code
gets the instructions emitted below it, which LLVM fits to the CPU. Nothing checks their bounds:
an array needs WIDTH spare elements after the last one in use.
"""

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import lower_builtin, type_callable

WIDTH = 16
TILE = 32
CACHE_LINE = 64  # bytes

_FEATURES = config.CPU_FEATURES  # type: ignore[attr-defined]
_HAS_AVX512 = "+avx512f" in (get_host_cpu_features() if _FEATURES is None else _FEATURES)

_I32, _I64 = ir.IntType(32), ir.IntType(64)


def count_bits(word: Any) -> int:
    """Count the bits that are set."""
    return int(word).bit_count()


def compare(values: np.ndarray, start: int, bound: float) -> tuple[int, int]:
    """Return two masks with a bit for each of WIDTH values: above the bound, and below it."""
    block = values[start : start + WIDTH].reshape(WIDTH)
    return int(_BITS @ (block > bound)), int(_BITS @ (block < bound))


def pack(source: np.ndarray, start: int, mask: int, target: np.ndarray, position: int) -> None:
    """Write WIDTH values to `target`, starting with those of `source` that a mask marks."""
    marked = source[start : start + WIDTH][(mask & _BITS) > 0]
    target[position : position + WIDTH].reshape(WIDTH)[: len(marked)] = marked


def list_lanes(mask: int, first: int, target: np.ndarray, position: int) -> None:
    """Like `pack`, for a source of uint32 that counts up from `first`."""
    pack(first + np.arange(WIDTH), 0, mask, target, position)


def scale(source: np.ndarray, start: int, factor: int, target: np.ndarray, position: int) -> None:
    """Write WIDTH unsigned integers times a factor to a `target` of 32-bit integers."""
    block = source[start : start + WIDTH].reshape(WIDTH)
    target[position : position + WIDTH] = block.astype(np.int64) * factor


def prefetch(values: np.ndarray, position: int) -> None:
    """Start loading an element into the cache. It may lie past the end."""


def combine_rows(
    tile: np.ndarray, rows: np.ndarray, factors: np.ndarray, n: int, out: np.ndarray, position: int
) -> None:
    """Write the sum of factor × row, over the first `n` pairs, for rows of TILE float64 values."""
    out[position : position + TILE] = (factors[:n, None] * tile[rows[:n]]).sum(axis=0)


def aligned_zeros(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """Return zeros that start on a cache line: a load that straddles two takes twice as long."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    cells = np.zeros(size + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, cells, -cells.__array_interface__["data"][0] % CACHE_LINE)


_BITS = 1 << np.arange(WIDTH)


def _compiles(function: Any, result: Any) -> Callable[[Callable[..., Any]], None]:
    """Make `emit(builder, *arguments)` a function's compiled form; arrays arrive as pointers."""

    def register(emit: Callable[..., Any]) -> None:
        def lower(
            context: Any, builder: Any, signature: Any, values: Any
        ) -> Any:  # pragma: no cover
            arguments = [
                context.make_array(kind)(context, builder, value).data
                if isinstance(kind, types.Array)
                else value
                for kind, value in zip(signature.args, values, strict=True)
            ]
            return emit(builder, *arguments)

        def typer(*arguments: Any) -> Any:
            return result

        typer.pysig = inspect.signature(function)  # type: ignore[attr-defined]
        type_callable(function)(lambda context: typer)
        lower_builtin(function, types.VarArg(types.Any))(lower)

    return register


@_compiles(count_bits, types.int64)
def _emit_count_bits(builder: Any, word: Any) -> Any:  # pragma: no cover
    return builder.ctpop(word)


@_compiles(compare, types.UniTuple(types.int64, 2))
def _emit_compare(builder: Any, values: Any, start: Any, bound: Any) -> Any:  # pragma: no cover
    block, bounds = _load(builder, values, start, WIDTH), _repeat(builder, bound, WIDTH)
    flags = [builder.fcmp_ordered(sign, block, bounds) for sign in "><"]
    masks = [builder.zext(builder.bitcast(flag, ir.IntType(WIDTH)), _I64) for flag in flags]
    return cgutils.pack_array(builder, masks)


@_compiles(pack, types.void)
def _emit_pack(
    builder: Any, source: Any, start: Any, mask: Any, target: Any, position: Any
) -> None:  # pragma: no cover
    _store_marked(builder, _load(builder, source, start, WIDTH), mask, target, position)


@_compiles(list_lanes, types.void)
def _emit_list_lanes(
    builder: Any, mask: Any, first: Any, target: Any, position: Any
) -> None:  # pragma: no cover
    firsts = _repeat(builder, builder.trunc(first, _I32), WIDTH)
    block = builder.add(firsts, firsts.type(list(range(WIDTH))))
    _store_marked(builder, block, mask, target, position)


@_compiles(scale, types.void)
def _emit_scale(
    builder: Any, source: Any, start: Any, factor: Any, target: Any, position: Any
) -> None:  # pragma: no cover
    factors = _repeat(builder, builder.trunc(factor, _I32), WIDTH)
    block = builder.zext(_load(builder, source, start, WIDTH), factors.type)
    _store(builder, builder.mul(block, factors), target, position)


@_compiles(prefetch, types.void)
def _emit_prefetch(builder: Any, values: Any, position: Any) -> None:  # pragma: no cover
    address = builder.bitcast(builder.gep(values, [position]), cgutils.voidptr_t)
    read, second_level, data = _I32(0), _I32(2), _I32(1)
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, read, second_level, data)


@_compiles(combine_rows, types.void)
def _emit_combine_rows(
    builder: Any, tile: Any, rows: Any, factors: Any, n: Any, out: Any, position: Any
) -> None:  # pragma: no cover
    total = cgutils.alloca_once_value(builder, ir.VectorType(ir.DoubleType(), TILE)(None))
    with cgutils.for_range(builder, n) as loop:
        row, factor = (builder.load(builder.gep(data, [loop.index])) for data in (rows, factors))
        block = _load(builder, tile, builder.mul(row, _I64(TILE)), TILE)
        product = builder.fmul(block, _repeat(builder, factor, TILE))
        builder.store(builder.fadd(builder.load(total), product), total)
    _store(builder, builder.load(total), out, position)


def _store_marked(
    builder: Any, block: Any, mask: Any, data: Any, position: Any
) -> None:  # pragma: no cover
    """AVX-512 packs a register at a time. Other CPUs write each value, and advance if marked."""
    element = block.type.element
    step = (16 if element == _I32 else 8) if _HAS_AVX512 else 1
    for lane in range(0, WIDTH, step):
        lanes = ir.VectorType(_I32, step)(list(range(lane, lane + step)))
        part = builder.shuffle_vector(block, block, lanes)
        bits = builder.trunc(builder.lshr(mask, _I64(lane)), ir.IntType(step))
        if _HAS_AVX512:
            flags = builder.bitcast(bits, ir.VectorType(ir.IntType(1), step))
            name = f"llvm.x86.avx512.mask.compress.v{step}{element.intrinsic_name}"
            part = _call(builder, name, part.type, part, part, flags)
        _store(builder, part, data, position)
        position = builder.add(position, builder.ctpop(builder.zext(bits, _I64)))


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:  # pragma: no cover
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _load(builder: Any, data: Any, position: Any, count: int) -> Any:  # pragma: no cover
    vector = ir.VectorType(data.type.pointee, count)
    address = builder.bitcast(builder.gep(data, [position]), vector.as_pointer())
    return builder.load(address, align=1, typ=vector)


def _store(builder: Any, block: Any, data: Any, position: Any) -> None:  # pragma: no cover
    address = builder.bitcast(builder.gep(data, [position]), block.type.as_pointer())
    builder.store(block, address, align=1)


def _repeat(builder: Any, value: Any, count: int) -> Any:  # pragma: no cover
    first = builder.insert_element(ir.VectorType(value.type, count)(ir.Undefined), value, _I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_I32, count)(None))
