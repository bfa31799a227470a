"""Prints the coefficients of the native exp and normal tail, highest power first. Needs mpmath."""

from collections.abc import Callable

from mpmath import chebyfit, erfc, exp, expm1, log, mp, mpf, sqrt

mp.dps = 50
HALF_LN2 = log(2) / 2
TAIL_END, TAIL_SCALE = 15, 0.3125


def show(name: str, f: Callable[[mpf], mpf], ends: list[mpf], count: int, digits: int) -> None:
    coefficients, error = chebyfit(f, ends, count, error=True)
    print(f"{name}, within {float(error):.1e}:")
    print(", ".join(f"{float(c):.{digits}g}" for c in coefficients))


def exp_beyond_one(r: mpf) -> mpf:
    """Fitting this, and not exp, keeps exp(0) exactly 1."""
    return expm1(r) / r if r else mpf(1)


def scaled_tail(t: mpf) -> mpf:
    a = (1 / t - 1) / TAIL_SCALE
    return erfc(a / sqrt(2)) / 2 * exp(a * a / 2) / t


show("float exp", exp_beyond_one, [-HALF_LN2, HALF_LN2], 6, 9)
show("double exp", exp_beyond_one, [-HALF_LN2, HALF_LN2], 11, 17)
show("double exp after a table", exp_beyond_one, [-HALF_LN2 / 16, HALF_LN2 / 16], 6, 17)
print("its table:", ", ".join(f"{float(mpf(2) ** (mpf(i) / 16)):.17g}" for i in range(16)))
show("normal tail", scaled_tail, [1 / (1 + TAIL_SCALE * TAIL_END), 1], 9, 9)
