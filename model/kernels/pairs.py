"""Adding two floats to two others in one instruction, which numba does not do by itself."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

_intrinsic: Any = intrinsic  # its stub counts the typing context among the arguments


@_intrinsic
def add_pair(typing: Any, sums: Any, at: Any, term: Any) -> Any:
    """`sums[at] += term`, for a flat array of complex numbers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array, index, number = arguments
        pair = ir.Constant(ir.VectorType(ir.DoubleType(), 2), None)
        for part in range(2):
            pair = builder.insert_element(pair, builder.extract_value(number, part), ir.IntType(32)(part))
        data = context.make_array(signature.args[0])(context, builder, array).data
        place = builder.bitcast(builder.gep(data, [index]), pair.type.as_pointer())
        builder.store(builder.fadd(builder.load(place, align=8), pair), place, align=8)

    return types.void(sums, types.uint64, types.complex128), generate
