"""SIMD intrinsics on vectors of 64 float32 lanes, callable only inside kernels.

numba does not keep an accumulator in vector registers across loop iterations, which likelihood
computations need. A `VectorType` value is a plain LLVM vector: it occupies 4 registers with
AVX-512, 8 with AVX2 and 16 on ARM.

Callers omit each intrinsic's `builder` argument. A scalar operand is broadcast to all lanes, and
an `address` operand is a tuple `(array, i, j)` that denotes the float32 row `array[i, j]`.
"""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from harness_engines.arrays import Floats
from harness_engines.jit.kernel_cache import jit_kernel

LANE_COUNT = 64
CACHE_LINE_FLOATS = 16  # also the width of an accumulator in memory
FLOAT_BYTES = 4

_FLOAT_VECTOR = ir.VectorType(ir.FloatType(), LANE_COUNT)
_INTEGER_VECTOR = ir.VectorType(ir.IntType(32), LANE_COUNT)
_MANTISSA_BITS = ir.Constant(_INTEGER_VECTOR, 23)
_ScalarBoolean = Annotated[Any, "one boolean for the whole vector"]


class VectorType(types.Type):  # type: ignore[misc]
    """The numba type of a vector of `LANE_COUNT` floats."""


_VECTOR_TYPE = VectorType("Float32Vector")
register_model(VectorType)(
    lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, _FLOAT_VECTOR)
)


@jit_kernel
def allocate_aligned(row_count: int, column_count: int, lane_count: int) -> Floats:
    """Allocate zeros of shape (row_count, column_count, lane_count), aligned to a cache line.

    A vector that crosses a cache line boundary takes twice as long to load.
    """
    size = row_count * column_count * lane_count
    buffer = np.zeros(size + CACHE_LINE_FLOATS, np.float32)
    offset = -np.int64(buffer.ctypes.data // FLOAT_BYTES) % CACHE_LINE_FLOATS
    return buffer[offset : offset + size].reshape(row_count, column_count, lane_count)


def _define_intrinsic(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Make `emit(builder, *operands)`, which emits LLVM instructions, callable in kernels.

    The return annotation of `emit` selects the result type: None, `_ScalarBoolean`, or otherwise
    a vector.
    """
    emit_signature = inspect.signature(emit)
    scalar_types = {None: types.none, _ScalarBoolean: types.boolean}
    return_type = scalar_types.get(emit_signature.return_annotation, _VECTOR_TYPE)

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = [
            _lower_operand(context, builder, numba_type, value)
            for numba_type, value in zip(signature.args, values, strict=True)
        ]
        result = emit(builder, *operands)
        return context.get_dummy_value() if result is None else result

    def resolve_types(context: Any, *argument_types: Any) -> Any:
        return return_type(*argument_types), generate_code

    resolve_types.__signature__ = emit_signature  # type: ignore[attr-defined]
    resolve_types.__name__ = emit.__name__
    return intrinsic(resolve_types)  # type: ignore[no-any-return]


def _lower_operand(context: Any, builder: Any, numba_type: Any, value: Any) -> Any:
    """Convert `(array, i, j)` to a pointer and a scalar to a vector; pass a vector through."""
    if isinstance(numba_type, VectorType):
        return value
    if isinstance(numba_type, types.BaseTuple):
        array, *indices = cgutils.unpack_tuple(builder, value)
        array = context.make_array(numba_type[0])(context, builder, array)
        indices.append(context.get_constant(types.intp, 0))
        return cgutils.get_item_pointer(context, builder, numba_type[0], array, indices)
    scalar = context.cast(builder, value, numba_type, types.float32)
    vector = builder.insert_element(_make_constant(0), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(vector, vector, ir.Constant(_INTEGER_VECTOR, 0))


def _make_constant(value: float) -> Any:
    return ir.Constant(_FLOAT_VECTOR, float(value))


def _emit_multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    name = f"llvm.fmuladd.v{a.type.count}f32"
    function_type = ir.FunctionType(a.type, [a.type] * 3)
    function = cgutils.get_or_insert_function(builder.module, function_type, name)
    return builder.call(function, [a, b, c])


def _emit_maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _emit_polynomial(builder: Any, x: Any, coefficients: Any) -> Any:
    """Evaluate a polynomial by Horner's rule. `coefficients` start with the constant term."""
    value = _make_constant(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        value = _emit_multiply_add(builder, value, x, _make_constant(coefficient))
    return value


def _emit_reduction(
    builder: Any, address: Any, emit_step: Callable[..., Any], *vectors: Any
) -> None:
    """Reduce `vectors` into the accumulator at `address`, `CACHE_LINE_FLOATS` lanes at a time."""
    accumulator_type = ir.VectorType(ir.FloatType(), CACHE_LINE_FLOATS)
    mask_type = ir.VectorType(ir.IntType(32), CACHE_LINE_FLOATS)
    pointer = builder.bitcast(address, accumulator_type.as_pointer())
    accumulator = builder.load(pointer, align=FLOAT_BYTES)
    for start in range(0, LANE_COUNT, CACHE_LINE_FLOATS):
        mask = ir.Constant(mask_type, list(range(start, start + CACHE_LINE_FLOATS)))
        slices = [builder.shuffle_vector(vector, vector, mask) for vector in vectors]
        accumulator = emit_step(*slices, accumulator)
    builder.store(accumulator, pointer, align=FLOAT_BYTES)


@_define_intrinsic
def broadcast(builder: Any, scalar: Any) -> Any:
    """Return a vector with `scalar` in every lane."""
    return scalar


@_define_intrinsic
def load(builder: Any, address: Any) -> Any:
    """Load the vector at `address`."""
    return builder.load(builder.bitcast(address, _FLOAT_VECTOR.as_pointer()), align=FLOAT_BYTES)


@_define_intrinsic
def store(builder: Any, address: Any, value: Any) -> None:
    """Store `value` at `address`."""
    builder.store(value, builder.bitcast(address, _FLOAT_VECTOR.as_pointer()), align=FLOAT_BYTES)


@_define_intrinsic
def add(builder: Any, a: Any, b: Any) -> Any:
    """Return a + b."""
    return builder.fadd(a, b)


@_define_intrinsic
def subtract(builder: Any, a: Any, b: Any) -> Any:
    """Return a − b."""
    return builder.fsub(a, b)


@_define_intrinsic
def multiply(builder: Any, a: Any, b: Any) -> Any:
    """Return a × b."""
    return builder.fmul(a, b)


@_define_intrinsic
def divide(builder: Any, a: Any, b: Any) -> Any:
    """Return a / b."""
    return builder.fdiv(a, b)


@_define_intrinsic
def multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a × b + c, fused if the CPU supports it."""
    return _emit_multiply_add(builder, a, b, c)


@_define_intrinsic
def minimum(builder: Any, a: Any, b: Any) -> Any:
    """Return the lane-wise minimum of `a` and `b`."""
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@_define_intrinsic
def is_any_less(builder: Any, a: Any, b: Any) -> _ScalarBoolean:
    """Return whether a < b in at least one lane."""
    mask = builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(LANE_COUNT))
    return builder.icmp_unsigned("!=", mask, mask.type(0))


@_define_intrinsic
def select_if_less(builder: Any, a: Any, b: Any, if_true: Any, if_false: Any) -> Any:
    """Return `if_true` in the lanes where a < b, and `if_false` in the others."""
    return builder.select(builder.fcmp_ordered("<", a, b), if_true, if_false)


@_define_intrinsic
def make_lane_mask(builder: Any, count: Any) -> Any:
    """Return 1 in the first `count` lanes and 0 in the others."""
    lane_indices = ir.Constant(_FLOAT_VECTOR, [float(lane) for lane in range(LANE_COUNT)])
    is_active = builder.fcmp_ordered("<", lane_indices, count)
    return builder.select(is_active, _make_constant(1), _make_constant(0))


@_define_intrinsic
def accumulate_sum(builder: Any, address: Any, a: Any) -> None:
    """Add the lanes of `a` to the `CACHE_LINE_FLOATS` partial sums at `address`."""
    _emit_reduction(builder, address, builder.fadd, a)


@_define_intrinsic
def accumulate_product(builder: Any, address: Any, a: Any, b: Any) -> None:
    """Add the lanes of a × b to the `CACHE_LINE_FLOATS` partial sums at `address`."""
    _emit_reduction(builder, address, lambda *slices: _emit_multiply_add(builder, *slices), a, b)


@_define_intrinsic
def exp2(builder: Any, x: Any) -> Any:
    """Return 2 ** x for x <= 0, with a relative error of at most 3e-7.

    The result is at least 2 ** -60, because arithmetic on subnormal numbers is slow.
    """
    x = _emit_maximum(builder, x, _make_constant(-60))
    rounding_bias = _make_constant(1.5 * 2**23)  # adding it leaves round(x) in the low bits
    biased = builder.fadd(x, rounding_bias)
    fraction = builder.fsub(x, builder.fsub(biased, rounding_bias))
    approximation = np.polynomial.Chebyshev.interpolate(np.exp2, 5, domain=[-0.5, 0.5])
    coefficients = approximation.convert(kind=np.polynomial.Polynomial).coef
    fraction_power = _emit_polynomial(builder, fraction, coefficients)
    exponent_bits = builder.shl(builder.bitcast(biased, _INTEGER_VECTOR), _MANTISSA_BITS)
    result_bits = builder.add(builder.bitcast(fraction_power, _INTEGER_VECTOR), exponent_bits)
    return builder.bitcast(result_bits, _FLOAT_VECTOR)


@_define_intrinsic
def log2(builder: Any, x: Any) -> Any:
    """Return log₂ x for x > 0: the exponent plus the artanh series of a mantissa in [√½, √2)."""
    bits = builder.bitcast(x, _INTEGER_VECTOR)
    offset_bits = builder.sub(bits, builder.bitcast(_make_constant(0.5**0.5), _INTEGER_VECTOR))
    exponent = builder.ashr(offset_bits, _MANTISSA_BITS)
    mantissa_bits = builder.sub(bits, builder.shl(exponent, _MANTISSA_BITS))
    mantissa = builder.bitcast(mantissa_bits, _FLOAT_VECTOR)
    one = _make_constant(1)
    ratio = builder.fdiv(builder.fsub(mantissa, one), builder.fadd(mantissa, one))
    coefficients = 2 / np.log(2) / np.array([1, 3, 5, 7])
    series = _emit_polynomial(builder, builder.fmul(ratio, ratio), coefficients)
    return _emit_multiply_add(builder, ratio, series, builder.sitofp(exponent, _FLOAT_VECTOR))
