"""write_stub.py EXTENSION STUB: writes the types of tenon.ops, from the op table."""

import importlib.util
import sys
from pathlib import Path
from typing import Any

HEAD = """\
from collections.abc import Sequence
from typing import Any, TypeVar

from tenon._context import Context
from tenon._core import Tensor
from tenon._exchange import Array

_A = TypeVar("_A", bound=Array)
"""

# By tn_param_type.
TYPES = [
    *("_A", "_A", "_A | float", "bool", "int", "float", "int | Sequence[int]"),
    *("Any", "str", "str", "Sequence[_A]"),
]


def declaration(name: str, op: Any) -> str:
    summary, result_count, params = op._describe()
    takes_tensors = any("_A" in TYPES[kind] for _, kind, _ in params)
    result = "_A" if takes_tensors else "Tensor"
    words = []
    is_optional = False
    for param, kind, default in params:
        is_optional |= default is not None
        words.append(f"{param}: {TYPES[kind]}" + " | None = ..." * is_optional)
    words += ["*", "context: Context | None = ..."]
    if result_count == 1:
        words.append(f"out: {result} | None = ...")
    else:
        result = f"tuple[{', '.join([result] * result_count)}]"
    return f'def {name}({", ".join(words)}) -> {result}:\n    """{summary}"""\n'


def main(extension: str, stub: str) -> None:
    spec = importlib.util.spec_from_file_location("_core", extension)
    assert spec
    core = importlib.util.module_from_spec(spec)
    names = core.op_names()
    declarations = [declaration(name, core.Op(name)) for name in names]
    Path(stub).write_text("\n".join([HEAD, f"__all__ = {names}\n", *declarations]))


if __name__ == "__main__":
    main(*sys.argv[1:])
