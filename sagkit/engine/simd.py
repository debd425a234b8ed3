"""A vector of 64 floats for numba's kernels, which LLVM maps to the processor's widest registers.

numba vectorises only simple loops, and keeps no tile of a product in registers. It also has no bf16, so an int16 array
stands for one here: `load` widens its values, and `store` rounds them. A vector from an int32 array keeps its bits.
"""

# mypy: allow-untyped-decorators

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from sagkit.models.device import VECTOR_WIDTH

LANES, _CACHE_LINE = VECTOR_WIDTH, 64
_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_FLOATS, _INTS = ir.VectorType(_FLOAT, LANES), ir.VectorType(_INT, LANES)
# Below this, exp gives 0. Smaller results would lead to subnormal products, which are slow.
_LEAST_EXPONENT, _GREATEST_EXPONENT = -60.0, 88.0


class _Vector(types.Type):  # type: ignore[misc]
    pass


_VECTOR = _Vector("Vector")
register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _call(builder: Any, name: str, *values: Any) -> Any:
    """Call one of LLVM's lane-wise intrinsics."""
    signature = ir.FunctionType(_FLOATS, [_FLOATS] * len(values))
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{LANES}f32"), values)


def _shuffle(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INT, len(lanes))(list(lanes)))


def _larger(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


def _as_vector(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if kind == _VECTOR:
        return value
    first = builder.insert_element(_FLOATS(ir.Undefined), context.cast(builder, value, kind, types.float32), _INT(0))
    return _shuffle(builder, first, first, [0] * LANES)


def _on_vectors(emit: Callable[..., Any], result: Any = _VECTOR) -> Any:
    """Make an intrinsic of `emit(builder, *vectors)`. An argument that is a number fills every lane."""

    def typed(_: Any, *given: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pairs = zip(given, cgutils.unpack_tuple(builder, values[0]), strict=True)
            return emit(builder, *(_as_vector(context, builder, kind, value) for kind, value in pairs))

        return result(types.StarArgTuple.from_types(given)), generate

    return intrinsic(typed)


def _pointer(context: Any, builder: Any, kind: Any, array: Any, place: Sequence[Any], to: Any) -> Any:
    item = cgutils.get_item_pointer(context, builder, kind, context.make_array(kind)(context, builder, array), place)
    return builder.bitcast(item, to.as_pointer())


@intrinsic
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """Read a vector from a matrix whose rows are contiguous. Nothing checks the bounds."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        stored = ir.VectorType(context.get_data_type(array.dtype), LANES)
        vector = builder.load(_pointer(context, builder, array, values[0], values[1:], stored), align=1, typ=stored)
        if array.dtype != types.int16:
            return builder.bitcast(vector, _FLOATS)
        return builder.bitcast(builder.shl(builder.zext(vector, _INTS), _INTS(16)), _FLOATS)

    return _VECTOR(array, types.intp, types.intp), generate


@intrinsic
def store(_: Any, array: Any, row: Any, column: Any, vector: Any) -> Any:
    """Write a vector, rounded to the nearest bf16 or byte if the matrix holds those."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        stored, narrow = values[3], ir.VectorType(context.get_data_type(array.dtype), LANES)
        if array.dtype == types.int16:
            bits = builder.bitcast(stored, _INTS)
            half = builder.add(builder.and_(builder.lshr(bits, _INTS(16)), _INTS(1)), _INTS(0x7FFF))
            stored = builder.trunc(builder.lshr(builder.add(bits, half), _INTS(16)), narrow)
        elif array.dtype != types.float32:
            stored = builder.trunc(builder.fptosi(_call(builder, "rint", stored), _INTS), narrow)
        builder.store(stored, _pointer(context, builder, array, values[0], values[1:3], narrow), align=1)

    return types.void(array, types.intp, types.intp, vector), generate


@intrinsic
def prefetch(_: Any, array: Any, row: Any, column: Any) -> Any:
    """Start to read a vector into the processor's cache. It may lie outside the matrix."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        first = _pointer(context, builder, array, values[0], values[1:], ir.IntType(8))
        kind = ir.FunctionType(ir.VoidType(), [first.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for offset in range(0, LANES * array.dtype.bitwidth // 8, _CACHE_LINE):
            builder.call(function, [builder.gep(first, [_INT(offset)]), _INT(0), _INT(2), _INT(1)])

    return types.void(array, types.intp, types.intp), generate


@intrinsic
def add_byte_products(_: Any, sums: Any, weights: Any, codes: Any, row: Any, column: Any) -> Any:
    """Add to each lane's int32 the products of its four signed bytes and a word's unsigned ones. It needs VNNI."""
    register = ir.VectorType(_INT, 16)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(register, [register] * 3)
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx512.vpdpbusd.512")
        word = builder.load(_pointer(context, builder, codes, values[2], values[3:], _INT), typ=_INT)
        first = builder.insert_element(register(ir.Undefined), word, _INT(0))
        words, parts = _shuffle(builder, first, first, [0] * 16), []
        vectors = [builder.bitcast(vector, _INTS) for vector in values[:2]]
        for at in range(0, LANES, 16):
            own_sums, own_weights = (_shuffle(builder, vector, vector, range(at, at + 16)) for vector in vectors)
            parts.append(builder.call(function, [own_sums, words, own_weights]))
        halves = [_shuffle(builder, parts[at], parts[at + 1], range(32)) for at in (0, 2)]
        return builder.bitcast(_shuffle(builder, halves[0], halves[1], range(LANES)), _FLOATS)

    return _VECTOR(sums, weights, codes, types.intp, types.intp), generate


def _reduction(combine: Callable[[Any, Any, Any], Any]) -> Any:
    def emit(builder: Any, vector: Any) -> Any:
        while half := vector.type.count // 2:
            vector = combine(builder, *(_shuffle(builder, vector, vector, range(at, at + half)) for at in (0, half)))
        return builder.extract_element(vector, _INT(0))

    return _on_vectors(emit, types.float32)


def _exp(builder: Any, given: Any) -> Any:
    """exp(x) is 2**n * exp(r), where n is whole and r is small enough for a short Taylor series."""
    greatest = _FLOATS(_GREATEST_EXPONENT)
    power = builder.select(builder.fcmp_ordered(">", given, greatest), greatest, given)
    power = _larger(builder, _FLOATS(_LEAST_EXPONENT), power)
    whole = _call(builder, "rint", builder.fmul(power, _FLOATS(1 / math.log(2))))
    rest, series = _call(builder, "fmuladd", whole, _FLOATS(-math.log(2)), power), _FLOATS(1 / math.factorial(6))
    for order in reversed(range(6)):
        series = _call(builder, "fmuladd", series, rest, _FLOATS(1 / math.factorial(order)))
    doubling = builder.bitcast(builder.shl(builder.add(builder.fptosi(whole, _INTS), _INTS(127)), _INTS(23)), _FLOATS)
    is_tiny = builder.fcmp_ordered("<", given, _FLOATS(_LEAST_EXPONENT))
    return builder.select(is_tiny, _FLOATS(0.0), builder.fmul(series, doubling))


def _hadamard(builder: Any, vector: Any) -> Any:
    """The Walsh-Hadamard transform, which is a rotation times the square root of `LANES`."""
    for bit in (1 << power for power in range(LANES.bit_length() - 1)):
        partners = _shuffle(builder, vector, vector, [lane ^ bit for lane in range(LANES)])
        signs = _FLOATS([-1.0 if lane & bit else 1.0 for lane in range(LANES)])
        vector = _call(builder, "fmuladd", vector, signs, partners)
    return vector


def _first_lanes(builder: Any, vector: Any, count: Any) -> Any:
    """The first `count` lanes, with minus infinity in the rest."""
    is_kept = builder.fcmp_ordered("<", _FLOATS(list(map(float, range(LANES)))), count)
    return builder.select(is_kept, vector, _FLOATS(-math.inf))


filled = _on_vectors(lambda _, vector: vector)
from_integers = _on_vectors(lambda builder, vector: builder.sitofp(builder.bitcast(vector, _INTS), _FLOATS))
multiply_add = _on_vectors(lambda builder, *vectors: _call(builder, "fmuladd", *vectors))
absolute = _on_vectors(lambda builder, vector: _call(builder, "fabs", vector))
maximum, first_lanes = _on_vectors(_larger), _on_vectors(_first_lanes)
exp, hadamard = _on_vectors(_exp), _on_vectors(_hadamard)
lane_sum, lane_max = _reduction(ir.IRBuilder.fadd), _reduction(_larger)


def _overload(function: Any, instruction: Any) -> None:
    apply = _on_vectors(instruction)

    def choose(left, right):  # type: ignore[no-untyped-def]  # numba wants the two signatures to be the same.
        return (lambda left, right: apply(left, right)) if _VECTOR in (left, right) else None

    overload(function)(choose)


_overload(operator.add, ir.IRBuilder.fadd)
_overload(operator.sub, ir.IRBuilder.fsub)
_overload(operator.mul, ir.IRBuilder.fmul)
_overload(operator.truediv, ir.IRBuilder.fdiv)
