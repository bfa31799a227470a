"""Loading and saving files of named tensors."""

import os
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, MappingView, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from tenon import _core
from tenon._core import Error, Tensor
from tenon._exchange import Array, borrow, is_array
from tenon._foreign_files import FOREIGN_SUFFIXES, foreign_file, read_foreign

PathLike: TypeAlias = str | os.PathLike[str]

SUFFIXES = (*FOREIGN_SUFFIXES, ".npy", ".safetensors", ".bin", ".ckpt", ".index.json")
MOST_NAMES = 6  # in a message


class Module(Protocol):
    def state_dict(self) -> Mapping[str, Any]: ...


class Contents(dict[str, Tensor]):
    """A file's tensors by name. Asking for one that Tenon cannot read raises the reason."""

    def __init__(self) -> None:
        self.unreadable: dict[str, str] = {}
        """A message for each tensor that is left out."""
        self.other_values: dict[str, Any] = {}
        """The numbers, strings and the like that stood among the tensors."""

    def __missing__(self, name: str) -> Tensor:
        raise Error(self.unreadable[name]) if name in self.unreadable else KeyError(name)

    def names(self) -> list[str]:
        return [*self, *(name for name in self.unreadable if name not in self)]


def split_reference(reference: PathLike) -> tuple[Path, str | None]:
    """`file:NAME` chooses one of a file's tensors. Both may have colons, so the file is the longest
    part that exists, or failing that the longest that is named like a file of tensors."""
    text = os.fspath(reference)
    ends = [len(text), *reversed([colon.start() for colon in re.finditer(":", text)])]
    existing = (end for end in ends if os.path.exists(text[:end]))
    likely = (end for end in ends if text[:end].lower().endswith(SUFFIXES))
    end = next(existing, None) or next(likely, len(text))
    return Path(text[:end]), text[end + 1 :] if end < len(text) else None


def names_a_file(value: object) -> bool:
    if not isinstance(value, str):
        return isinstance(value, os.PathLike)
    path = split_reference(value)[0]
    return path.name.lower().endswith(SUFFIXES) or (os.sep in value and os.path.exists(path))


def read(reference: PathLike) -> Contents:
    """As `load`, but leaves it to the caller to mention what is left out."""
    path, name = split_reference(reference)
    if foreign := foreign_file(path):
        contents = _sort_out(read_foreign(foreign), f"{foreign}: ")
    else:
        contents = Contents()
        contents.update(_core.load(os.fsencode(path), contents.unreadable))
    names = contents.names()
    if not names:
        raise Error(f"{path} holds no tensor")
    if name is not None:
        if name not in names:
            raise Error(f"{path} has no tensor {name!r}, but {_some_of(names)}")
        return _sort_out({name: contents[name]}, "")
    if not contents:
        raise Error(contents.unreadable[names[0]])
    return contents


def load(reference: PathLike) -> dict[str, Tensor]:
    """The tensors of a safetensors, `.npy`, `.npz` or PyTorch file, of a sharded checkpoint's
    index, or of a model's folder. `file:NAME` gives just that one. No code in a file is run.

    Those without names are "0", "1" and so on; nested ones are named "outer.inner". A tensor that
    Tenon cannot hold is left out with a warning, and asking for it raises.
    """
    contents = read(reference)
    if contents.unreadable:
        first, *others = contents.unreadable
        also = f", and so are {_some_of(others)}" if others else ""
        warnings.warn(f"{contents.unreadable[first]}; it is left out{also}", stacklevel=2)
    return contents


def load_one(reference: PathLike) -> Tensor:
    contents = read(reference)
    names = contents.names()
    if len(names) > 1:
        raise Error(
            f"{reference} holds several tensors ({_some_of(names)}); "
            f"choose one with {reference}:NAME"
        )
    return contents[names[0]]


def save(path: PathLike, tensors: Array | Module | Mapping[str, Any] | Iterable[Any]) -> None:
    """Writes `.npy` where the path ends so, and otherwise safetensors: whole or not at all.

    It takes a tensor, a module, or dicts, lists and iterators of those or of (name, tensor) pairs.
    Anything that the file would lack is refused, except for None.
    """
    if Path(path).suffix.lower() in FOREIGN_SUFFIXES:
        raise Error(f"cannot write {path}: only safetensors and .npy files are written")
    contents = _sort_out(tensors, "")
    reasons = [*contents.unreadable.values()] + [
        f"{name!r} is of type {type(value).__name__}, not a tensor; tenon.tensor converts numbers"
        for name, value in contents.other_values.items()
        if value is not None
    ]
    if reasons or not contents:
        raise Error(f"cannot write {path}: {reasons[0] if reasons else 'there is no tensor'}")
    _core.save(os.fsencode(path), contents, {})


def named_tensors(content: Any, name: str = "") -> Iterator[tuple[str, Tensor]]:
    """The tensors among an op's arguments or results."""
    if is_array(content):
        yield name or "0", borrow(content)
    elif isinstance(content, Mapping | list | tuple):
        for key, item in content.items() if isinstance(content, Mapping) else enumerate(content):
            yield from named_tensors(item, f"{name}.{key}" if name else str(key))


def _leaves(content: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """All that `content` holds, whether tensors or not, by dotted names."""
    if hasattr(content, "state_dict"):
        content = content.state_dict()
    items: Iterable[tuple[Any, Any]]
    if isinstance(content, Mapping):
        items = content.items()
        if isinstance(content, Contents):
            lost = {k: Error(why) for k, why in content.unreadable.items() if k not in content}
            items = [*items, *lost.items()]
    elif isinstance(content, list | tuple | Iterator | MappingView):
        entries = list(content)  # type: ignore[arg-type]
        items = entries if all(map(_is_named_tensor, entries)) else enumerate(entries)
    else:
        yield name or "0", content
        return
    for key, item in items:
        yield from _leaves(item, f"{name}.{key}" if name else str(key))


def _is_named_tensor(entry: Any) -> bool:
    is_pair = isinstance(entry, tuple) and len(entry) == 2
    return is_pair and isinstance(entry[0], str) and is_array(entry[1])


def _sort_out(content: Any, origin: str) -> Contents:
    contents = Contents()
    for name, value in _leaves(content):
        if name in contents or name in contents.unreadable or name in contents.other_values:
            raise Error(f"{origin}two entries would both be named {name!r}")
        if isinstance(value, Exception):
            contents.unreadable[name] = f"cannot read {origin}tensor {name!r}: {value}"
        elif not is_array(value):
            contents.other_values[name] = value
        else:
            try:
                contents[name] = borrow(value)
            except (BufferError, RuntimeError, TypeError, ValueError) as error:
                kind = str(getattr(value, "dtype", "an array")).removeprefix("torch.")
                contents.unreadable[name] = (
                    f"{origin}tensor {name!r} ({kind}) is not one that Tenon can hold: {error}"
                )
    return contents


def _some_of(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:MOST_NAMES])) + ", ..." * (len(names) > MOST_NAMES)
