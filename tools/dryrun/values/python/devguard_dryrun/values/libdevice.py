"""What the functions of Triton's `libdevice` compute, on NumPy arrays. Triton chooses their types and shapes."""

from __future__ import annotations

import math
import re
from typing import Any, Callable

import numpy as np
import torch

Function = Callable[..., Any]

_ROUNDINGS: dict[str, Function] = {"rn": np.rint, "rz": np.trunc, "rd": np.floor, "ru": np.ceil}
_TO_INTEGER = re.compile(r"(?:float|double)2u?(?:int|ll)_(r[nzdu])")
_TO_FLOAT = re.compile(r"\w+2(float|double)_r[nzdu]")
# These differ from the plain function only in the last bits.
_VARIANT = re.compile(r"fast_(\w+)f|(\w+)_r[nzdu]")


def _special(name: str) -> Function:
    return lambda x: getattr(torch.special, name)(torch.from_numpy(np.array(x))).numpy()


def _norm(*parts: Any) -> Any:
    return np.sqrt(sum(part * part for part in parts))


def _round(x: Any) -> Any:
    return np.trunc(x + np.copysign(0.5, x))


def _remainder(x: Any, y: Any) -> Any:
    return x - np.rint(x / y) * y


def _gamma(x: Any) -> Any:
    return np.exp(_special("gammaln")(x)) * np.where((x < 0) & (np.floor(x) % 2 == 1), -1, 1)


def _log_of_base(x: Any) -> Any:
    return np.frexp(x)[1] - 1


def _on_bits(function: Callable[[int, int], int]) -> Function:
    """`function` takes an integer without its sign, and its width."""
    return lambda x: np.vectorize(function)(x.view(f"u{x.itemsize}").astype(object), 8 * x.itemsize)


_SAME_IN_NUMPY = "abs floor ceil trunc rint sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh"
_SAME_IN_NUMPY += " isnan isinf signbit copysign hypot fmod ldexp add"

# Floating-point arguments arrive in double precision.
_ON_NUMBERS: dict[str, Function] = {
    **{name: getattr(np, name) for name in _SAME_IN_NUMPY.split()},
    **{f"a{name}": getattr(np, f"arc{name}") for name in "sin cos tan tan2 sinh cosh tanh".split()},
    **{name: _special(name) for name in "erf erfc erfcx erfinv".split()},
    **{name: _special(f"bessel_{name}") for name in "j0 j1 y0 y1".split()},
    **dict.fromkeys(("norm3d", "norm4d"), _norm),
    **dict.fromkeys(("rhypot", "rnorm3d", "rnorm4d"), lambda *parts: 1 / _norm(*parts)),
    **dict.fromkeys(("nearbyint", "llrint"), np.rint),
    **dict.fromkeys(("round", "llround"), _round),
    **dict.fromkeys(("finitef", "isfinited"), np.isfinite),
    **dict.fromkeys(("div", "divide"), np.divide),
    **dict.fromkeys(("logb", "ilogb"), _log_of_base),
    "sub": np.subtract,
    "mul": np.multiply,
    "pow": np.power,
    "scalbn": np.ldexp,
    "remainder": _remainder,
    "fma": lambda x, y, z: x * y + z,
    "fdim": lambda x, y: np.maximum(x - y, 0),
    "rcp": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "rcbrt": lambda x: 1 / np.cbrt(x),
    "exp10": lambda x: 10**x,
    "sinpi": lambda x: np.sin(math.pi * x),
    "cospi": lambda x: np.cos(math.pi * x),
    "saturatef": lambda x: np.fmin(np.fmax(x, 0), 1),
    "lgamma": _special("gammaln"),
    "tgamma": _gamma,
    "normcdf": _special("ndtr"),
    "normcdfinv": _special("ndtri"),
    "erfcinv": lambda x: -_special("ndtri")(x / 2) / math.sqrt(2),
    "cyl_bessel_i0": _special("i0"),
    "cyl_bessel_i1": _special("i1"),
    "mulhi": lambda x, y: x.astype(object) * y.astype(object) >> 8 * x.itemsize,
    "hadd": lambda x, y: (x.astype(np.int64) + y) >> 1,
    "rhadd": lambda x, y: (x.astype(np.int64) + y + 1) >> 1,
    "sad": lambda x, y, z: abs(x.astype(np.int64) - y) + z,
    "popc": _on_bits(lambda x, _: bin(x).count("1")),
    "clz": _on_bits(lambda x, width: width - x.bit_length()),
    "ffs": _on_bits(lambda x, _: (x & -x).bit_length()),
}


def compute(name: str, arguments: list[Any], result_type: Any) -> Any:
    if "_as_" in name:
        return np.array(arguments[0]).view(result_type)
    if name == "nextafter":
        return np.nextafter(*arguments)
    if _TO_FLOAT.fullmatch(name):
        return arguments[0].astype(result_type)
    arguments = [each.astype(np.float64) if each.dtype.kind == "f" else each for each in arguments]
    if conversion := _TO_INTEGER.fullmatch(name):
        limits = np.iinfo(result_type)
        return np.clip(np.nan_to_num(_ROUNDINGS[conversion[1]](arguments[0])), limits.min, limits.max).astype(
            result_type
        )
    variant = _VARIANT.fullmatch(name)
    function = _ON_NUMBERS.get(variant[1] or variant[2] if variant else name)
    if function is None:
        raise NotImplementedError(f"libdevice.{name} has no CPU version")
    return np.asarray(function(*arguments)).astype(result_type)
