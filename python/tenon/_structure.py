"""Whether a result is built as the reference's is: its count, keys, Nones, shapes and dtypes."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

from tenon._exchange import is_array


def leaves_of(result: Any) -> dict[str, Any]:
    """By dotted names, as files hold them. A lone tensor is "0"."""
    return dict(_walk(result, ""))


def _walk(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping):
        items = list(value.items())
    elif isinstance(value, list | tuple):
        items = list(enumerate(value))
    elif is_dataclass(value):
        items = [(field.name, getattr(value, field.name)) for field in fields(value)]
    else:
        yield name or "0", value
        return
    for key, item in items:
        yield from _walk(item, f"{name}.{key}" if name else str(key))


def dtype_name(array: Any) -> str:
    return str(getattr(array.dtype, "name", array.dtype)).removeprefix("torch.")


def find_mismatch(actual: Mapping[str, Any], expected: Mapping[str, Any]) -> str | None:
    """Both are leaves. Tensors' values are not compared."""
    if actual.keys() != expected.keys():
        return f"the results given are {list(actual)}, but the reference's are {list(expected)}"
    for name, wanted in expected.items():
        given, wanted_text = _describe(actual[name]), _describe(wanted)
        if given != wanted_text:
            return f"result {name} is {given}, but the reference's is {wanted_text}"
    return None


def _describe(leaf: Any) -> str:
    if is_array(leaf):
        return f"a tensor of dtype {dtype_name(leaf)} and shape {list(leaf.shape)}"
    if leaf is None or isinstance(leaf, int | float | str):
        return repr(leaf)
    return f"a {type(leaf).__name__}"
