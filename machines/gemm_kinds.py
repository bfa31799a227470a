"""The kinds and dims by which ops/gemm/library_call.c describes a call of cuBLAS."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]

FORMATS = "float32", "tf32", "bfloat16", "float16"
VECTOR_BYTES = 16  # cuBLAS tells no larger alignments apart


class Sizes(NamedTuple):
    """Of calls out[m, n] = a[m, k] @ b[k, n]. An alignment of 0 stands for dense operands."""

    alignment: Ints
    batch: Ints
    m: Ints
    n: Ints
    k: Ints


class Kind(NamedTuple):
    format: str
    layout: str  # cuBLAS's letters, b's first: a linear layer is "tn"
    form: str = ""  # or "bias", or "batched"

    def __str__(self) -> str:
        return " ".join(filter(None, ("gemm", *self)))

    @property
    def dtype(self) -> str:
        return "float32" if self.format == "tf32" else self.format

    @property
    def element_bytes(self) -> int:
        return 4 if self.dtype == "float32" else 2

    @property
    def dim_names(self) -> tuple[str, ...]:
        """The last one counts tokens. A batch's m is 0 where it equals that."""
        if self.form == "batched":
            return "alignment", "batch", "m", *("kn" if self.layout == "tn" else "nk")
        return "alignment", *("mnk" if self.layout[1] == "t" else "knm")

    @property
    def leading_names(self) -> tuple[str, str, str]:
        """The sizes that are the leading dims of a dense b, a and output."""
        return "k" if self.layout[0] == "t" else "n", "m" if self.layout[1] == "t" else "k", "n"

    def sizes(self, dims: Ints) -> Sizes:
        """From an array [calls, dims]."""
        named = {"batch": np.ones(len(dims), int), **dict(zip(self.dim_names, dims.T, strict=True))}
        return Sizes(**named | {"m": np.where(named["m"], named["m"], dims[:, -1])})

    def dims(self, sizes: Sizes) -> Ints:
        if self.form == "batched":
            tokens = getattr(sizes, self.dim_names[-1])
            sizes = sizes._replace(m=np.where(sizes.m == tokens, 0, sizes.m))
        return np.stack([getattr(sizes, name) for name in self.dim_names], axis=1)
