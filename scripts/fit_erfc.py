"""Prints the coefficients of erfc(x) exp(x^2) that functions/erf.h has. It needs mpmath."""

import struct

import mpmath


def scaled_erfc(t: mpmath.mpf) -> mpmath.mpf:
    x = (2 + 2 * t) / (1 - t)
    return mpmath.erfc(x) * mpmath.exp(x * x)


def as_float32(x: float) -> float:
    return float(struct.unpack("f", struct.pack("f", x))[0])


if __name__ == "__main__":
    mpmath.mp.dps = 50
    for name, terms, highest in (("float32", 7, 4), ("float64", 16, 6)):
        ends = [mpmath.mpf(x - 2) / (x + 2) for x in (1, highest)]
        fit, error = mpmath.chebyfit(scaled_erfc, ends, terms, error=True)
        values = [as_float32(c) if name == "float32" else float(c) for c in reversed(fit)]
        print(f"{name}, in t = (x - 2) / (x + 2), off by {float(error):.1e}:")
        print(", ".join(f"{c:.9g}F" if name == "float32" else repr(c) for c in values))
