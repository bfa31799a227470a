"""PyTorch's higher-order ops, which take functions as arguments."""

from typing import Any

from tenon._core import Error


def run_higher_order_op(op: Any, *args: Any) -> Any:
    """Runs control flow as plain Python, so that the calls inside it are intercepted."""
    if op.name() == "cond":
        predicate, if_true, if_false, operands = args
        return (if_true if predicate else if_false)(*operands)
    if op.name() == "while_loop":
        goes_on, body, carried, constants = args
        while goes_on(*carried, *constants):
            carried = body(*carried, *constants)
        return tuple(carried)
    is_attention = "attention" in op.name()
    way = "scaled_dot_product_attention with a mask" if is_attention else "ordinary ops"
    raise Error(f"Tenon cannot follow the arithmetic inside {op.name()}; write it with {way}")
