"""Prints the PTX of a kernel that multiplies two matrices and sums the rows. It needs no GPU."""

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def row_sums(out: tl.tensor, values: tl.tensor, n: tl.tensor) -> None:
    """With A as the 32 x 32 values modulo n, row i of A times A's transpose sums to out[i]."""
    side = tl.arange(0, 32)
    matrix = (tl.load(values + side[:, None] * 32 + side[None, :]) % n).to(tl.float16)
    product = tl.dot(matrix, tl.trans(matrix))
    tl.store(out + side, tl.sum(product, axis=1).to(tl.int32))


if __name__ == "__main__":
    source = ASTSource(row_sums, {"out": "*i32", "values": "*i32", "n": "i32"})
    kernel = triton.compile(source, target=GPUTarget("cuda", 90, 32))
    print(kernel.asm["ptx"], end="")
