#!/usr/bin/env python3
"""Records NumPy's complex functions on a grid of edge cases, in the tables beside this file.

A line of `complex64.txt` or `complex128.txt` names a group of functions, and has the real and imaginary parts of
their operands and then of each result. NumPy's `*`, `/` and `**` overflow early, so they are run in extended
precision and then rounded. That needs a machine whose `long double` is wider than its `double`, such as x86-64.
"""

from collections.abc import Iterator
from itertools import product
from math import inf, nan
from pathlib import Path
from typing import Any

import numpy as np


def lines(kind: Any) -> Iterator[str]:
    """The table for one complex type."""
    info = np.finfo(kind)
    most, least = float(info.max), float(info.smallest_subnormal)
    # e to this power overflows, and so does the square of the next.
    steep, large = np.ceil(np.log(most) + 0.1), 1.1 * most**0.5

    def line(group: str, *numbers: Any) -> str:
        parts = (part for number in map(kind, numbers) for part in (number.real, number.imag))
        return " ".join([group, *(str(part).removesuffix(".0") for part in parts)])

    parts = [0.0, -0.0, least, 1e-9, 0.6, -0.8, 1.0, -4.0, steep, -2 * steep, most, -most, inf, -inf, nan]
    for z in (kind(complex(re, im)) for re, im in product(parts, parts)):
        yield line("unary", z, np.abs(z), np.sqrt(z), np.exp(z), np.log(z), np.sin(z), np.cos(z))

    points = [(0.0, 0.0), (-0.0, 0.0), (1.0, -0.0), (0.0, -3.0), (1.0, 2.0), (-0.6, 0.8), (least, -3 * least)]
    points += [(large, 0.45 * large), (most, most), (large, -1 / large), (most, 1e-5)]
    points += [(inf, 0.0), (-2.0, inf), (inf, -inf), (inf, nan), (nan, 1.0)]
    numbers = [np.clongdouble(kind(complex(re, im))) for re, im in points]
    for a, b in product(numbers, numbers):
        yield line("binary", a, b, a * b, a / b)

    exponents = [0, 1, 2, 3, 7, -1, -2, 0.5, -1.25, 151, 1j, 0.5 - 2j, inf, nan]
    for a, exponent in product(numbers, exponents):
        yield line("power", a, exponent, np.power(a, np.clongdouble(exponent)))


def main() -> None:
    """Writes both tables."""
    assert np.finfo(np.longdouble).maxexp > np.finfo(np.double).maxexp
    np.seterr(all="ignore")
    for kind in (np.complex64, np.complex128):
        text = "\n".join([f"# Made by record_complex.py with NumPy {np.__version__}", *lines(kind), ""])
        Path(__file__).with_name(f"{kind.__name__}.txt").write_text(text)


if __name__ == "__main__":
    main()
