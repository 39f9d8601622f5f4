"""`jitcore explain`: finds a function, makes arguments for it and prints its report."""

from __future__ import annotations

import argparse
import contextlib
import importlib
import inspect
import re
import sys
import types
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jitcore.api import jitted
from jitcore.cli import FAILED, CommandError
from jitcore.cli.info import thread_count
from jitcore.errors import CompileError
from jitcore.explain import Report
from jitcore.ir.types import SCALAR_TYPES

_DTYPES = {name: dtype for dtype, type in SCALAR_TYPES.items() for name in (type.name, dtype.name)}
_ARRAY = re.compile(rf"({'|'.join(_DTYPES)})\[([\d,\s]*)\]")
_KEYWORD = re.compile(r"(\w+)=(?!=)(.*)", re.DOTALL)
_GUESSES = {"int": "8", "float": "0.5", "bool": "True", "complex": "0.5j"}  # by annotation
_DEFAULT_GUESS = "f64[512,512]"  # square, so that it broadcasts and multiplies with itself


def run(options: argparse.Namespace) -> None:
    thread_count()
    with contextlib.redirect_stdout(sys.stderr):  # what the user's file prints must not end up in piped IR
        module, function = _find(options.target)
        args, keywords = _arguments(function, options.arguments or _guess(function), vars(module))
    try:
        report = _jitted(function, options).explain(*args, **keywords)
    except CompileError as error:
        raise CommandError(str(error), FAILED) from None
    if options.html:
        try:
            report.save_html(options.html)
        except OSError as error:
            raise CommandError(f"cannot write {options.html}: {error.strerror}") from None
    print(report if options.show is None else _stage(report, options.show).rstrip("\n"))


def _jitted(function: Any, options: argparse.Namespace) -> Any:
    """A function that is decorated already keeps its own settings, unless the command line gives some."""
    if hasattr(type(function), "_jitcore_wraps"):
        if not (options.device or options.fastmath or options.any_size):
            return function
        function = function.__wrapped__
    try:
        return jitted.jit(function, options.device, size_optimizations=not options.any_size, fastmath=options.fastmath)
    except ValueError as error:
        raise CommandError(str(error)) from None


def _stage(report: Report, name: str) -> str:
    if name in ("llvm", "assembly"):
        return "\n".join(dict.fromkeys(getattr(kernel, name) for kernel in report.kernels))
    stages = {stage.name: stage.ir for stage in report.stages}  # of a pass that runs again, the last run
    if name not in stages:
        raise CommandError(f"there is no stage {name!r}; choose from {', '.join(stages)}, llvm, assembly")
    return stages[name]


# The function


def _find(target: str) -> tuple[types.ModuleType, Callable[..., Any]]:
    place, _, name = target.rpartition(":")
    if not place or not name:
        raise CommandError(f"expected FILE.py:FUNCTION, not {target!r}")
    module = _import(place)
    found: Any = module
    for part in name.split("."):
        if not hasattr(found, part):
            own = [k for k, x in vars(module).items() if callable(x) and getattr(x, "__module__", 0) == module.__name__]
            raise CommandError(f"{place} has no {name!r}; it defines {', '.join(own) or 'no functions'}")
        found = getattr(found, part)
    if not callable(found):
        raise CommandError(f"{name} is not a function: its type is {type(found).__name__}")
    return module, found


def _import(place: str) -> types.ModuleType:
    """Run a file as Python runs a script, but not as `__main__`. Anything else is a module's name."""
    path = Path(place)
    is_file = place.endswith(".py") or path.name != place or path.is_file()
    try:
        source = path.read_bytes() if is_file else b""
    except OSError as error:
        raise CommandError(f"cannot read {place}: {error.strerror}") from None
    sys.path[:0] = [str(path.absolute().parent), ""]
    try:
        if not is_file:
            return importlib.import_module(place)
        module = types.ModuleType(path.stem.strip("_"))
        module.__file__ = place
        sys.modules.setdefault(module.__name__, module)  # dataclasses look their module up
        exec(compile(source, place, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        raise CommandError(f"importing {place} failed with {_one_line(error)}") from None
    return module


def _one_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())}"


# Its arguments


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except ValueError:
        return inspect.signature(lambda *args, **keywords: None)


def _guess(function: Callable[..., Any]) -> list[str]:
    texts = []
    for name, parameter in _signature(function).parameters.items():
        if parameter.default is parameter.empty and parameter.kind.name not in ("VAR_POSITIONAL", "VAR_KEYWORD"):
            text = _GUESSES.get(getattr(parameter.annotation, "__name__", str(parameter.annotation)), _DEFAULT_GUESS)
            texts.append(text if parameter.kind is parameter.POSITIONAL_ONLY else f"{name}={text}")
    if texts:
        print(f"assuming {' '.join(map(repr, texts))}; give other arguments after the function's name", file=sys.stderr)
    return texts


def _arguments(
    function: Callable[..., Any], texts: Sequence[str], names: dict[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    namespace = {"np": np, "rng": np.random.default_rng(0), **names}
    args, keywords = list[Any](), dict[str, Any]()
    for text in texts:
        if named := _KEYWORD.fullmatch(text):
            keywords[named[1]] = _value(named[2], namespace)
        else:
            args += _value(text[1:], namespace, list) if text.startswith("*") else [_value(text, namespace)]
    try:
        _signature(function).bind(*args, **keywords)
    except TypeError as error:
        raise CommandError(f"the arguments do not fit {_signature(function)}: {error}") from None
    return args, keywords


def _value(text: str, namespace: dict[str, Any], convert: Callable[[Any], Any] = lambda x: x) -> Any:
    try:
        if array := _ARRAY.fullmatch(text.strip()):  # nothing is run, so its contents do not matter
            return np.zeros([int(n) for n in array[2].replace(",", " ").split()], _DTYPES[array[1]])
        return convert(eval(text, namespace))
    except Exception as error:
        raise CommandError(
            f"{text!r} is neither an array type, such as f32[8,3], nor a Python value ({_one_line(error)})"
        ) from None
