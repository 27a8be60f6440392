"""CPU versions of the operators that PyTorch has only for CUDA, or whose two versions disagree.

Each takes the operator's arguments by their names in the schema, as CPU tensors of at least float32, and also
`generator` and `allocated`, which is what the CUDA kernel returned. A result of None leaves that output as it is.
"""

from . import attention, convolution, normalization, other, packed_attention, recurrent  # noqa: F401
from .registry import find

__all__ = ["find"]
