"""Special functions as plain arithmetic. Loops over these vectorise; a call to libm stops that."""

from typing import Any

import numpy as np

from streamproc.compiled import inline_kernel

Single = Any
"""A `float32`, which is what indexing an array of them gives."""
f32 = np.float32


@inline_kernel
def exp(x: Single) -> Single:
    """For `x` up to 0, within 1e-5. It never gives less than 2e-9, so nothing is subnormal."""
    t = max(x, f32(-20)) * f32(1 / 32)
    return (f32(1) + t * (f32(1) + t * (f32(1 / 2) + t * f32(1 / 6)))) ** 32


@inline_kernel
def log(x: Single) -> Single:
    """For a positive `x`, within 1e-5: its exponent, and a series for a mantissa near 1."""
    bits = f32(x).view(np.int32)
    exponent = np.int32(bits - 0x3F3504F3) >> 23  # The bits of the square root of a half.
    mantissa = np.int32(bits - (exponent << 23)).view(f32)
    s = (mantissa - f32(1)) / (mantissa + f32(1))
    series = s * (f32(2) + s * s * (f32(2 / 3) + s * s * f32(2 / 5)))
    return f32(np.int32(exponent)) * f32(0.69314718) + series


@inline_kernel
def normal_cdf(z: Single) -> Single:
    """Within 1e-5, by formula 26.2.19 of Abramowitz and Stegun."""
    x = min(abs(z), f32(8))
    p = f32(0.0000380036) + x * (f32(0.0000488906) + x * f32(0.0000053830))
    p = f32(0.0498673470) + x * (f32(0.0211410061) + x * (f32(0.0032776263) + x * p))
    tail = f32(0.5) / (f32(1) + x * p) ** 16
    return f32(1) - tail if z > 0 else tail
