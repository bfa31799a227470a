"""Every op of the table, by PyTorch's name. The build writes their types into ops.pyi."""

from tenon._op import OPS as _OPS

globals().update(_OPS)
__all__ = list(_OPS)
