"""A SIMD value for Numba: LANES floats that add, multiply and divide as one.

Factor rows are 16 to 64 floats long. LLVM's loop vectoriser guards such short loops with alias
checks and scalar tails that cost more than the work, so rows are padded to whole lanes and the
kernels step through them explicitly. LLVM maps the type to AVX-512, AVX2 or NEON.
"""

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from trustrec_spark.numerics.jit import inner

intrinsic: Any = extending.intrinsic  # Numba's stubs would count the typing context as an argument

LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_FLAGS = ("contract",)


def padded(width: int) -> int:
    return -(-width // LANES) * LANES


def aligned_zeros(shape: tuple[int, ...]) -> np.ndarray:
    """float32, starting on a cache line, so that no load of whole lanes straddles two."""
    size = math.prod(shape)
    room = np.zeros(size + LANES, np.float32)
    return room[-room.ctypes.data // 4 % LANES :][:size].reshape(shape)


def pad_columns(matrix: np.ndarray) -> np.ndarray:
    """A float32 copy whose rows are filled up to whole lanes with zeros."""
    result = np.zeros((len(matrix), padded(matrix.shape[1])), np.float32)
    result[:, : matrix.shape[1]] = matrix
    return result


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_lanes = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, front_type: Any) -> None:
        super().__init__(manager, front_type, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    matrix = context.make_array(signature.args[0])(context, builder, arguments[0])
    start = builder.mul(arguments[1], builder.extract_value(matrix.shape, 1))
    element = builder.gep(matrix.data, [builder.add(start, arguments[2])])
    return builder.bitcast(element, _VECTOR.as_pointer())


def _is_matrix(array: Any) -> bool:
    return (array.dtype, array.ndim, array.layout) == (types.float32, 2, "C")


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """matrix[row, column : column + LANES]"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return (_lanes(matrix, types.intp, types.intp), generate) if _is_matrix(matrix) else None


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    """matrix[row, column : column + LANES] = value"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[3], _address(context, builder, signature, arguments), align=4)

    signature = types.void(matrix, types.intp, types.intp, _lanes)
    return (signature, generate) if _is_matrix(matrix) else None


@intrinsic
def add_to(_: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    """matrix[row, column : column + LANES] += value"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        added = builder.fadd(builder.load(address, align=4), arguments[3], flags=_FLAGS)
        builder.store(added, address, align=4)

    signature = types.void(matrix, types.intp, types.intp, _lanes)
    return (signature, generate) if _is_matrix(matrix) else None


@intrinsic
def prefetch(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Start to bring the cache line of matrix[row, column] in."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        address = builder.bitcast(address, cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])

    return types.void(matrix, types.intp, types.intp), generate


@intrinsic
def splat(_: Any, number: Any) -> Any:
    """The number in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[0], cgutils.int32_t(0))
        return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, LANES)(None))

    return _lanes(types.float32), generate


@intrinsic
def total(_: Any, value: Any) -> Any:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _VECTOR])
        name = f"llvm.vector.reduce.fadd.v{LANES}f32"
        function = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(function, [ir.FloatType()(-0.0), *arguments], fastmath=("reassoc",))

    return types.float32(_lanes), generate


def _define(operation: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=_FLAGS)

        return _lanes(_lanes, _lanes), generate

    @overload(operation)
    def for_lanes(left, right):  # type: ignore[no-untyped-def]  # Numba compares the signatures
        return (lambda left, right: apply(left, right)) if left == right == _lanes else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@inner
def dot(left: np.ndarray, left_row: int, right: np.ndarray, right_row: int) -> float:
    """left[left_row] · right[right_row], summed in one fixed order wherever the rows lie."""
    products = splat(0.0)
    for f in range(0, left.shape[1], LANES):
        products = products + load(left, left_row, f) * load(right, right_row, f)
    return total(products)
