"""Adding two floats to two others in one instruction, which numba does not do by itself."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

_intrinsic: Any = intrinsic  # its stub counts the typing context among the arguments


@_intrinsic
def add_pair(typing: Any, sums: Any, at: Any, terms: Any, term: Any) -> Any:
    """`sums[at] += terms[term]`, for flat arrays of complex numbers, without a check of either place."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def place(array: int) -> Any:
            data = context.make_array(signature.args[array])(context, builder, arguments[array]).data
            return builder.bitcast(builder.gep(data, [arguments[array + 1]]), pair.as_pointer())

        pair = ir.VectorType(ir.DoubleType(), 2)
        builder.store(builder.fadd(builder.load(place(0), align=8), builder.load(place(2), align=8)), place(0), align=8)

    return types.void(sums, types.uint64, terms, types.uint64), generate
