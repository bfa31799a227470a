"""A model's call as source code, so that a line of advice can be run just as it is printed."""

import inspect
from collections.abc import Iterator
from types import FunctionType, MethodType
from typing import Any

import torch

from tenon._torch.subjects.snapshot import global_names, underlying_function


class Spelling:
    """The model is `model` and a lone argument is `x`, as in the docs. Other arguments have the
    names of their parameters, and modules that a function closes over have their own."""

    def __init__(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.variables: dict[str, Any] = dict(_modules_around(function))
        words = [self._word(*pair) for pair in zip(_names(function, args), args, strict=True)]
        words += [f"{name}={self._word(name, value)}" for name, value in kwargs.items()]
        self.call = f"{self._callee(function)}({', '.join(words)})"

    def run_after(self, line: str) -> Any:
        scope = {"torch": torch, **self.variables}
        exec(line, scope)
        return eval(self.call, scope)

    def _callee(self, function: Any) -> str:
        if isinstance(function, MethodType) and _is_module(function.__self__):
            return f"{self._word('model', function.__self__)}.{function.__name__}"
        has_module = any(map(_is_module, self.variables.values()))
        return self._word(
            "function" if has_module and not _is_module(function) else "model", function
        )

    def _word(self, name: str, value: Any) -> str:
        if value is None or type(value) in (bool, int, str):
            return repr(value)
        while name in ("torch", "tenon") or self.variables.get(name, value) is not value:
            name += "_"
        self.variables[name] = value
        return name


def _is_module(value: Any) -> bool:
    return isinstance(value, torch.nn.Module)


def _names(function: Any, args: tuple[Any, ...]) -> list[str]:
    parameters = _parameters(function)
    names = [
        parameters[i] if i < len(parameters) else f"x{i + 1}" if i else "x"
        for i in range(len(args))
    ]
    modules = [i for i, arg in enumerate(args) if _is_module(arg)]
    tensors = [i for i, arg in enumerate(args) if torch.is_tensor(arg)]
    others = [i for i in range(len(args)) if i not in modules]
    if len(modules) == 1 and not _is_module(function):
        names[modules[0]] = "model"
    if len(lone := tensors or others) == 1:
        names[lone[0]] = "x"
    return names


def _parameters(function: Any) -> list[str]:
    try:
        signature = inspect.signature(function.forward if _is_module(function) else function)
    except (TypeError, ValueError):  # built-in functions have none
        return []
    positional = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD
    return [name for name, p in signature.parameters.items() if p.kind in positional]


def _modules_around(function: Any) -> Iterator[tuple[str, Any]]:
    plain = underlying_function(function)
    if isinstance(function, FunctionType) and isinstance(plain, FunctionType):
        scope = {name: plain.__globals__.get(name) for name in global_names(plain.__code__)}
        scope |= inspect.getclosurevars(plain).nonlocals
        yield from ((name, value) for name, value in scope.items() if _is_module(value))
