"""Building blocks for writing intrinsics, which emit LLVM vector code that fits any CPU.

`builder` is llvmlite's IRBuilder. `data` points at an array's first element, and a `position`
counts elements from there. Nothing here checks bounds.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.extending import models, register_model


def _cpu_features() -> list[str]:
    """Return the features that Numba compiles for, such as "+avx2"."""
    config = vars(numba.config)
    if config.get("CPU_FEATURES") is not None:
        return config["CPU_FEATURES"].split(",")
    with suppress(RuntimeError):  # LLVM cannot tell on every system
        features = binding.get_host_cpu_features().flatten().split(",")
        return [name for name in features if config.get("ENABLE_AVX", True) or "avx" not in name]
    return []


CPU_FEATURES = _cpu_features()
HAS_AVX512 = "+avx512bw" in CPU_FEATURES

I32, I64 = ir.IntType(32), ir.IntType(64)

intrinsic: Any = numba.extending.intrinsic  # callers do not pass the first argument


class Registers(types.Type):
    """The Numba type of a value that LLVM keeps in vector registers."""

    def __init__(self, name: str, layout: ir.Type, operators: Any = None) -> None:
        super().__init__(name)
        self.layout, self.operators = layout, operators  # the cache's fingerprint reads both


@register_model(Registers)
class _RegistersModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Registers) -> None:
        super().__init__(manager, kind, kind.layout)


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


def read_first(builder: Any, addresses: Sequence[Any], n_valid: Any, count: int) -> list[Any]:
    """Load `count` floats from each address, with zeros in place of any beyond `n_valid`."""
    kind = ir.VectorType(addresses[0].type.pointee, count)
    steps = ir.VectorType(I64, count)(list(range(count)))
    options = I32(1), builder.icmp_signed("<", steps, repeat(builder, n_valid, count)), kind(None)
    name = f"llvm.masked.load.v{count}{kind.element.intrinsic_name}.p0"
    if "+avx2" in CPU_FEATURES:
        return [call(builder, name, kind, address, *options) for address in addresses]
    # Without masked loads, as on ARM, LLVM would test and read each value on its own.
    results = [variable(builder, kind(None)) for _ in addresses]
    with builder.if_else(builder.icmp_signed(">=", n_valid, I64(count))) as (whole, partial):
        with whole:
            for address, result in zip(addresses, results, strict=True):
                builder.store(read(builder, address, I64(0), count), result)
        with partial:
            for address, result in zip(addresses, results, strict=True):
                builder.store(call(builder, name, kind, address, *options), result)
    return [builder.load(result) for result in results]


def write(builder: Any, vector: Any, data: Any, position: Any) -> None:
    """Store a vector's elements."""
    address = builder.bitcast(builder.gep(data, [position]), vector.type.as_pointer())
    builder.store(vector, address, align=1)


def repeat(builder: Any, value: Any, count: int) -> Any:
    """Make a vector of `count` copies of a scalar."""
    first = builder.insert_element(ir.VectorType(value.type, count)(ir.Undefined), value, I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(I32, count)(None))


def pick(builder: Any, vector: Any, positions: Sequence[int]) -> Any:
    """Make a vector of some of another's elements."""
    indices = ir.VectorType(I32, len(positions))(list(positions))
    return builder.shuffle_vector(vector, vector, indices)


def concatenate(builder: Any, parts: Sequence[Any]) -> Any:
    """Make one vector with the elements of a power of two of them."""
    if len(parts) == 1:
        return parts[0]
    half, size = len(parts) // 2, len(parts) * parts[0].type.count
    a, b = concatenate(builder, parts[:half]), concatenate(builder, parts[half:])
    return builder.shuffle_vector(a, b, ir.VectorType(I32, size)(list(range(size))))


def reduce_lanes(builder: Any, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    """Return the scalar that is left when a vector's halves are combined again and again."""
    while half := vector.type.count // 2:
        vector = combine(*(pick(builder, vector, range(at, at + half)) for at in (0, half)))
    return builder.extract_element(vector, I32(0))


def winner(builder: Any, relation: str, a: Any, b: Any) -> Any:
    """Return `a` in the lanes where `a relation b` holds, and `b` in the rest, as for NaN."""
    compare = builder.icmp_signed if a.type.element == I32 else builder.fcmp_ordered
    return builder.select(compare(relation, a, b), a, b)


def add_pair_products(builder: Any, sums: Any, a: Any, b: Any) -> Any:
    """Return int32 `sums` plus the products of two vectors twice as long, summed in pairs.

    For factors widened from 16 bits, LLVM makes this one vpdpwssd, or pmaddwd on older x86.
    """
    products = builder.mul(a, b)
    even, odd = (pick(builder, products, range(first, a.type.count, 2)) for first in (0, 1))
    return builder.add(sums, builder.add(even, odd))


def as_mask(builder: Any, flags: Any) -> Any:
    """Pack a vector of comparisons into an int64, one bit each."""
    return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), I64)


def call(builder: Any, name: str, result: ir.Type, *values: Any) -> Any:
    """Call one of LLVM's own functions."""
    kind = ir.FunctionType(result, [value.type for value in values])
    function = builder.module.globals.get(name) or ir.Function(builder.module, kind, name)
    return builder.call(function, values)


def prefetch(builder: Any, address: Any) -> None:
    """Start loading an address into the second-level cache."""
    byte = builder.bitcast(address, ir.IntType(8).as_pointer())
    to_read, second_level, is_data = I32(0), I32(2), I32(1)
    call(builder, "llvm.prefetch.p0", ir.VoidType(), byte, to_read, second_level, is_data)


def make_tuple(builder: Any, values: Sequence[Any]) -> Any:
    """Pack values of one type as Numba holds a tuple of them."""
    packed = ir.ArrayType(values[0].type, len(values))(ir.Undefined)
    for at, value in enumerate(values):
        packed = builder.insert_value(packed, value, at)
    return packed


def unpack_tuple(builder: Any, packed: Any) -> list[Any]:
    """Undo `make_tuple`."""
    return [builder.extract_value(packed, at) for at in range(len(packed.type.elements))]


def variable(builder: Any, value: Any) -> Any:
    """Return the address of a new local variable that holds `value`."""
    with builder.goto_block(builder.function.entry_basic_block):
        address = builder.alloca(value.type)
    builder.store(value, address)
    return address


@contextmanager
def loop(builder: Any, start: Any, stop: Any, step: int = 1) -> Iterator[Any]:
    """Repeat the code emitted inside for each index of `range(start, stop, step)`."""
    counter = variable(builder, start)
    test, body, end = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    index = builder.load(counter)
    builder.cbranch(builder.icmp_signed("<", index, stop), body, end)
    builder.position_at_end(body)
    yield index
    builder.store(builder.add(index, I64(step), flags=["nsw"]), counter)
    builder.branch(test)
    builder.position_at_end(end)
