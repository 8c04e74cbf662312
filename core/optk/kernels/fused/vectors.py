"""A vector of 32 floats, as a Numba type that stays in the processor's registers.

Numba vectorises only simple loops by itself, and has no bf16. With this type, a kernel loads 32
values of any precision, computes on them in fp32 with the usual operators, and stores them.
Kernels need none of the LLVM that defines it here.
"""

import math
import operator
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from optk.kernels.devices import VECTOR_SIZE, cpu_has

type Vector = Any  # it exists only in compiled code
type Value = Any  # an LLVM value

HAS_AVX512 = cpu_has("avx512_f")
# Some of Intel's processors have this instruction too, but it has been measured only on AMD's.
_PROCESSOR = config.CPU_NAME or binding.get_host_cpu_name()
HAS_PAIRED_PRODUCTS = _PROCESSOR.startswith("znver") and cpu_has("avx512_bf16")

RUN = 8  # values that `load_run` repeats

_FLOATS = ir.VectorType(ir.FloatType(), VECTOR_SIZE)
_INTEGERS = ir.VectorType(ir.IntType(32), VECTOR_SIZE)
_HALVES = ir.VectorType(ir.IntType(16), VECTOR_SIZE)
_PLACES = list(range(VECTOR_SIZE))
_MAY_FUSE = ["contract"]  # a multiply and an add. NaN and infinity keep their meaning.


class _VectorType(types.Type):  # type: ignore[misc]
    pass


class _Bfloat(ir.Type):  # type: ignore[misc]
    """LLVM has this type, and llvmlite has no class for it."""

    def _to_string(self) -> str:
        return "bfloat"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Bfloat)


_VECTOR = _VectorType("Vector")
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _repeat(builder: Any, value: Value) -> Value:
    single = ir.VectorType(value.type, VECTOR_SIZE)(ir.Undefined)
    single = builder.insert_element(single, value, ir.IntType(32)(0))
    return builder.shuffle_vector(single, single, _INTEGERS(0))


def _as_vector(context: Any, builder: Any, value: Value, kind: Any) -> Value:
    if kind == _VECTOR:
        return value
    return _repeat(builder, context.cast(builder, value, kind, types.float32))


def _call(builder: Any, name: str, result: Any, *values: Value) -> Value:
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def _define(function: Any, emit: Callable[..., Value], result: Any = _VECTOR) -> None:
    """Make `function` work on vectors in compiled code. A number stands for 32 of itself."""
    is_operator = hasattr(operator, function.__name__)

    def typer(first: Any, second: Any = None, third: Any = None, fourth: Any = None) -> Any:
        return result if _VECTOR in (first, second) or not is_operator else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Value:
        return emit(builder, *map(partial(_as_vector, context, builder), values, signature.args))

    type_callable(function)(lambda _: typer)
    if is_operator:
        for kinds in ((_VECTOR, _VECTOR), (_VECTOR, types.Number), (types.Number, _VECTOR)):
            lower_builtin(function, *kinds)(lower)
    else:
        lower_builtin(function, types.VarArg(types.Any))(lower)


def _operation(emit: Callable[..., Value], result: Any = _VECTOR) -> Callable[..., Vector]:
    """Turn a function that emits LLVM for vectors into one that kernels can call."""
    _define(emit, emit, result)
    return emit


def _instruction(name: str, builder: Any, left: Value, right: Value) -> Value:
    return getattr(builder, name)(left, right, flags=_MAY_FUSE)


for _name, _operators in {
    "fadd": (operator.add, operator.iadd),
    "fsub": (operator.sub, operator.isub),
    "fmul": (operator.mul, operator.imul),
    "fdiv": (operator.truediv, operator.itruediv),
}.items():
    for _operator in _operators:
        _define(_operator, partial(_instruction, _name))


@_operation
def filled(builder: Any, value: Value) -> Value:
    """filled(number): 32 of it."""
    return value


@_operation
def counting_from(builder: Any, first: Value) -> Value:
    """counting_from(n): n, n + 1, ..., n + 31."""
    return builder.fadd(first, _FLOATS(_PLACES))


@_operation
def where_less(builder: Any, left: Value, right: Value, then: Value, otherwise: Value) -> Value:
    """where_less(a, b, x, y): x where a < b, and y elsewhere."""
    return builder.select(builder.fcmp_ordered("<", left, right), then, otherwise)


@_operation
def larger_magnitude(builder: Any, left: Value, right: Value) -> Value:
    """max(|a|, |b|). They are compared as integers, so that a NaN wins and is not lost."""
    a, b = (
        builder.and_(builder.bitcast(x, _INTEGERS), _INTEGERS(2**31 - 1)) for x in (left, right)
    )
    return builder.bitcast(builder.select(builder.icmp_signed(">", a, b), a, b), _FLOATS)


@_operation
def rounded(builder: Any, x: Value) -> Value:
    return _call(builder, f"llvm.rint.v{VECTOR_SIZE}f32", _FLOATS, x)


@_operation
def square_root(builder: Any, x: Value) -> Value:
    return _call(builder, f"llvm.sqrt.v{VECTOR_SIZE}f32", _FLOATS, x)


@_operation
def power_of_two(builder: Any, exponent: Value) -> Value:
    """2ⁿ for whole numbers from -126 to 127, by writing n into a float's exponent bits."""
    biased = builder.add(builder.fptosi(exponent, _INTEGERS), _INTEGERS(127))
    return builder.bitcast(builder.shl(biased, _INTEGERS(23)), _FLOATS)


@_operation
def hadamard(builder: Any, x: Value) -> Value:
    """Multiply by the orthonormal Hadamard matrix, which is its own inverse."""
    for bit in range(VECTOR_SIZE.bit_length() - 1):
        partners = _shuffled(builder, x, x, (i ^ (1 << bit) for i in _PLACES))
        signs = _FLOATS([-1 if i >> bit & 1 else 1 for i in _PLACES])
        x = _instruction("fadd", builder, _instruction("fmul", builder, x, signs), partners)
    return builder.fmul(x, _FLOATS(VECTOR_SIZE**-0.5))


def _to_bf16(builder: Any, x: Value) -> Value:
    """The bits of each value, rounded to the nearest bf16."""
    return builder.bitcast(builder.fptrunc(x, ir.VectorType(_Bfloat(), VECTOR_SIZE)), _HALVES)


def _shuffled(builder: Any, first: Value, second: Value, places: Iterable[int]) -> Value:
    indices = list(places)
    return builder.shuffle_vector(
        first, second, ir.VectorType(ir.IntType(32), len(indices))(indices)
    )


@_operation
def paired(builder: Any, first: Value, second: Value) -> Value:
    """Two bf16 values in the bits of each float, for `add_paired_products`."""
    in_turn = (i + side for i in _PLACES for side in (0, VECTOR_SIZE))
    pairs = _shuffled(builder, _to_bf16(builder, first), _to_bf16(builder, second), in_turn)
    return builder.bitcast(pairs, _FLOATS)


@_operation
def add_paired_products(builder: Any, total: Value, left: Value, right: Value) -> Value:
    """total + the dot product of each two pairs. Only for processors with `HAS_PAIRED_PRODUCTS`."""
    if not HAS_PAIRED_PRODUCTS:
        return _FLOATS(math.nan)
    halves = []
    for places in (_PLACES[:16], _PLACES[16:]):  # the instruction takes one register
        sums, *operands = (_shuffled(builder, x, x, places) for x in (total, left, right))
        operands = [builder.bitcast(x, ir.VectorType(_Bfloat(), 32)) for x in operands]
        halves.append(
            _call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", sums.type, sums, *operands)
        )
    return _shuffled(builder, halves[0], halves[1], _PLACES)


@partial(_operation, result=types.float32)
def sum_of(builder: Any, x: Value) -> Value:
    total = _call(
        builder,
        f"llvm.vector.reduce.fadd.v{VECTOR_SIZE}f32",
        _FLOATS.element,
        _FLOATS.element(0),
        x,
    )
    total.fastmath.add("reassoc")  # in pairs, not one after another
    return total


@partial(_operation, result=types.float32)
def maximum_of(builder: Any, x: Value) -> Value:
    """The largest of the values, or NaN if there is one."""
    return _call(builder, f"llvm.vector.reduce.fmaximum.v{VECTOR_SIZE}f32", _FLOATS.element, x)


@intrinsic  # type: ignore[untyped-decorator]
def uniform(_: Any, counter: Any) -> Any:
    """uniform(n): random numbers in [0, 1), each a hash of one of n, n + 1, ..., n + 31.

    The same counter gives the same numbers, so a backward pass can draw its mask again.
    The constants are those of Chris Wellons' lowbias32.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Value:
        first = context.cast(builder, values[0], counter, types.uint32)
        x = builder.add(_repeat(builder, first), _INTEGERS(_PLACES))
        for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B)):
            x = builder.mul(builder.xor(x, builder.lshr(x, _INTEGERS(shift))), _INTEGERS(factor))
        return builder.fmul(builder.sitofp(builder.lshr(x, _INTEGERS(8)), _FLOATS), _FLOATS(2**-24))

    return _VECTOR(counter), emit


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Value:
    """Of array[index], with no check of its bounds. The two are a call's first arguments."""
    (array_kind, index_kind, *_), (array, index, *_) = signature.args, values
    indices = cgutils.unpack_tuple(builder, index) if array_kind.ndim > 1 else [index]
    kinds = index_kind if array_kind.ndim > 1 else [index_kind]
    indices = [
        context.cast(builder, *pair, types.intp) for pair in zip(indices, kinds, strict=True)
    ]
    array = context.make_array(array_kind)(context, builder, array)
    return cgutils.get_item_pointer(context, builder, array_kind, array, indices)


def _stored_as(array: Any) -> Any:
    """NumPy has no bf16, so an array of uint16 stands for one."""
    if array.dtype == types.float32:
        return _FLOATS
    return ir.VectorType(ir.IntType(array.dtype.bitwidth), VECTOR_SIZE)


@intrinsic  # type: ignore[untyped-decorator]
def load(_: Any, array: Any, index: Any) -> Any:
    """load(array, index): the 32 values from there on, out of fp32, bf16 or integers."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Value:
        address = _address(context, builder, signature, values)
        x = builder.load(builder.bitcast(address, _stored_as(array).as_pointer()), align=1)
        if array.dtype == types.uint16:
            return builder.bitcast(builder.shl(builder.zext(x, _INTEGERS), _INTEGERS(16)), _FLOATS)
        return x if array.dtype == types.float32 else builder.sitofp(x, _FLOATS)

    return _VECTOR(array, index), emit


@intrinsic  # type: ignore[untyped-decorator]
def load_repeated(_: Any, array: Any, index: Any) -> Any:
    """load_repeated(array, index): one fp32 value, 32 times."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Value:
        return _repeat(builder, builder.load(_address(context, builder, signature, values)))

    return _VECTOR(array, index), emit


@intrinsic  # type: ignore[untyped-decorator]
def load_run(_: Any, array: Any, index: Any) -> Any:
    """load_run(array, index): the `RUN` fp32 values from there on, repeated to fill a vector."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Value:
        address = _address(context, builder, signature, values)
        pointer = builder.bitcast(address, ir.VectorType(ir.FloatType(), RUN).as_pointer())
        run = builder.load(pointer, align=1)
        return _shuffled(builder, run, run, (place % RUN for place in _PLACES))

    return _VECTOR(array, index), emit


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """prefetch(array, index): start to fetch it into the cache. An index past the end is safe."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Value:
        address = builder.bitcast(_address(context, builder, signature, values), cgutils.voidptr_t)
        for_reading, into_second_level, as_data = map(ir.IntType(32), (0, 2, 1))
        hints = for_reading, into_second_level, as_data
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, *hints)
        return context.get_dummy_value()

    return types.none(array, index), emit


@intrinsic  # type: ignore[untyped-decorator]
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """store(array, index, vector): rounded to the nearest value that the array can hold."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Value:
        x, stored = values[2], _stored_as(array)
        if array.dtype == types.uint16:
            x = _to_bf16(builder, x)
        elif array.dtype == types.int8:
            x = builder.trunc(builder.fptosi(rounded(builder, x), _INTEGERS), stored)
        address = _address(context, builder, signature, values)
        builder.store(x, builder.bitcast(address, stored.as_pointer()), align=1)
        return context.get_dummy_value()

    return types.none(array, index, vector), emit
