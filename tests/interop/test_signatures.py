"""Editors and type checkers see a jitted function's own signature."""

import importlib.resources
import inspect

import jitcore


def scale(x: float, /, *, factor: int = 2) -> float:
    """Multiply."""
    return x * factor


def test_the_signature_and_the_documentation_are_kept():
    f = jitcore.jit(scale)
    assert (inspect.signature(f), f.__name__, f.__doc__) == (inspect.signature(scale), "scale", "Multiply.")


def test_the_package_is_marked_as_typed():
    assert importlib.resources.files(jitcore).joinpath("py.typed").is_file()
