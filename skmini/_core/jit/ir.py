"""Building blocks for SIMD intrinsics, which emit LLVM vector code that fits any CPU.

`builder` is llvmlite's IRBuilder. `data` points at an array's first element, and a `position`
counts elements from there. Nothing here checks bounds.
"""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features

_CHOSEN = numba.config.CPU_FEATURES  # type: ignore[attr-defined]
CPU_FEATURES = (get_host_cpu_features() if _CHOSEN is None else _CHOSEN).split(",")
HAS_AVX512 = "+avx512bw" in CPU_FEATURES

I32, I64 = ir.IntType(32), ir.IntType(64)

intrinsic: Any = numba.extending.intrinsic  # callers do not pass the first argument


def emits(result: Any, *arguments: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turn `emit(builder, *values)` into an intrinsic's signature and code generator.

    An array arrives as a pointer to its first element.
    """

    def wrap(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            plain = [
                context.make_array(kind)(context, builder, value).data
                if isinstance(kind, types.Array)
                else value
                for kind, value in zip(signature.args, values, strict=True)
            ]
            return emit(builder, *plain)

        return result(*arguments), generate

    return wrap


def read(builder: Any, data: Any, position: Any, count: int) -> Any:
    """Load `count` elements as a vector."""
    vector = ir.VectorType(data.type.pointee, count)
    address = builder.bitcast(builder.gep(data, [position]), vector.as_pointer())
    return builder.load(address, align=1, typ=vector)


def write(builder: Any, vector: Any, data: Any, position: Any) -> None:
    """Store a vector's elements."""
    address = builder.bitcast(builder.gep(data, [position]), vector.type.as_pointer())
    builder.store(vector, address, align=1)


def repeat(builder: Any, value: Any, count: int) -> Any:
    """Make a vector of `count` copies of a scalar."""
    first = builder.insert_element(ir.VectorType(value.type, count)(ir.Undefined), value, I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(I32, count)(None))


def pick(builder: Any, vector: Any, positions: range) -> Any:
    """Make a vector of some of another's elements."""
    indices = ir.VectorType(I32, len(positions))(list(positions))
    return builder.shuffle_vector(vector, vector, indices)


def as_mask(builder: Any, flags: Any) -> Any:
    """Pack a vector of comparisons into an int64, one bit each."""
    return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), I64)


def call(builder: Any, name: str, result: ir.Type, *values: Any) -> Any:
    """Call one of LLVM's own functions."""
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)
