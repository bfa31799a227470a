"""Compiles the features of a predictor, which are formulas over the dims d0, d1 and so on, into the
operations that a machine file holds. docs/machines.md defines those."""

import ast
from collections.abc import Sequence

from tenon._core import Error

OPERATORS = (
    "constant",
    "Add",
    "Sub",
    "Mult",
    "FloorDiv",
    "Mod",
    "ceil_div",
    "min",
    "max",
    "log2",
    "alignment",
)
UNARY = ("log2", "alignment")

Operation = tuple[int, int, int]


def compile_features(features: Sequence[str], dim_count: int) -> tuple[list[Operation], list[int]]:
    """The operations, and each feature's number among the dims and the operations' results."""
    dims = [f"d{i}" for i in range(dim_count)]
    numbers: dict[Operation, int] = {}

    def emit(operator: str, a: int, b: int = 0) -> int:
        return numbers.setdefault((OPERATORS.index(operator), a, b), dim_count + len(numbers))

    def visit(node: ast.expr) -> int:
        match node:
            case ast.Name(id=name) if name in dims:
                return dims.index(name)
            case ast.Constant(value=int(value)):
                return emit("constant", value)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return emit("Sub", emit("constant", 0), visit(operand))
            case ast.BinOp(left=a, op=op, right=b) if type(op).__name__ in OPERATORS:
                return emit(type(op).__name__, visit(a), visit(b))
            case ast.Call(func=ast.Name(id=name), args=[a]) if name in UNARY:
                return emit(name, visit(a))
            case ast.Call(func=ast.Name(id="ceil_div" | "min" | "max" as name), args=[a, b]):
                return emit(name, visit(a), visit(b))
        raise Error(f"a feature of {dim_count} dims cannot hold '{ast.unparse(node)}'")

    results = [visit(ast.parse(feature, mode="eval").body) for feature in features]
    return list(numbers), results
