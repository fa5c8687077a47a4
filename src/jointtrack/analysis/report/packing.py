"""Arrays as short text, which assets/data.js turns back into typed arrays."""

import base64
import zlib
from typing import Any

import numpy as np


def pack(values: np.ndarray) -> dict[str, str]:
    """Deflated, with the first bytes of all values before the second, since those are alike."""
    planes = values.astype(values.dtype.newbyteorder("<")).view(np.uint8).reshape(-1, values.itemsize).T
    return {"type": values.dtype.name, "data": base64.b64encode(zlib.compress(planes.tobytes(), 1)).decode()}


def pack_whole(values: Any) -> dict[str, str]:
    return pack(np.asarray(values, np.int32))


def pack_rounded(values: Any, bits: int = 11) -> dict[str, str]:
    """With only so many significant bits: the rest is noise that would not deflate."""
    fraction, exponent = np.frexp(np.asarray(values, np.float32))
    return pack(np.ldexp(np.rint(fraction * 2**bits), exponent - bits))
