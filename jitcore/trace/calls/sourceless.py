"""Traces a function that has no source, by running a copy of it on proxies for the traced values.

The copy really runs, once, so only a path that needs no run-time decision can be followed. It reaches the outside
through proxies alone: its globals, builtins and cells are proxies, so no effect happens while tracing.
"""

from __future__ import annotations

import dis
import inspect
import operator
import sys
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from jitcore.ir.values import Const, const, static
from jitcore.trace.core import abstract
from jitcore.trace.core.callables import OuterFunction
from jitcore.trace.core.context import current
from jitcore.trace.core.operator_names import COMPARISONS, UFUNCS, UNARY
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import Container, ListValue, new_dict, new_list
from jitcore.trace.core.static_values import static_value, try_to_fix
from jitcore.trace.core.values import UNBOUND, Array, Traced, Union, is_among, is_number, is_static
from jitcore.trace.interpreter import attributes, frames, operators
from jitcore.trace.python import dicts, sequences

MAX_ITEMS = 64  # of one loop
MAX_STEPS = 5000  # operations in all

_REAL = (types.NoneType, types.EllipsisType, types.NotImplementedType, bool, int, float, complex, str, bytes)
_EAGER = (sum, min, max, list, tuple, sorted, dict)  # they use up a generator at once
_HIDDEN = {
    "PUSH_EXC_INFO": "a try or with statement",
    "STORE_GLOBAL": "an assignment to a global",
    "DELETE_GLOBAL": "deleting a global",
    "IMPORT_NAME": "an import",
    "LOAD_BUILD_CLASS": "a class definition",
    **dict.fromkeys(["MATCH_CLASS", "MATCH_MAPPING", "MATCH_SEQUENCE"], "a match statement"),
}

_Copies = dict[int, tuple[Any, Container]]  # real lists and dicts by identity, each with its traced copy


def _refuse(what: str) -> Unsupported:
    return Unsupported(f"{what} in a function that has no source", "define it in a file, and reload that if edited")


def _inspect(code: types.CodeType, outer_cells: set[str]) -> None:
    """Refuse whatever would go past the proxies unseen."""
    previous = None
    for instruction in dis.get_instructions(code):
        if instruction.opname in _HIDDEN:
            raise _refuse(_HIDDEN[instruction.opname])
        if instruction.opname in ("STORE_DEREF", "DELETE_DEREF") and instruction.argval in outer_cells:
            raise _refuse("an assignment to a nonlocal variable")
        if instruction.opname == "IS_OP" and (previous != ("LOAD_CONST", None) or instruction.is_jump_target):
            raise _refuse("`is` with anything but None")
        previous = instruction.opname, instruction.argval
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            _inspect(inner, outer_cells & set(inner.co_freevars))


def run_without_source(function: OuterFunction, args: Sequence[Traced], keywords: Mapping[str, Traced]) -> Traced:
    code = function.function.__code__
    if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise Unsupported("an `async` function", "jit a plain function that it calls")
    if code.co_flags & inspect.CO_GENERATOR:
        raise _refuse("`yield`")
    _inspect(code, set(code.co_freevars))
    run = _Run(function)
    slots = [frames.cell_slot(function, name) for name in code.co_freevars]
    captured = [slot.value for slot in slots]
    copy = types.FunctionType(code, run, closure=tuple(types.CellType(run.wrap(value)) for value in captured))
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    defaults = [frames.default_of(function, names[k], code.co_argcount - k) for k in range(code.co_argcount)]
    copy.__defaults__ = tuple(run.wrap(value) for value in defaults if value is not UNBOUND)
    named = {name: frames.default_of(function, name, None) for name in names[code.co_argcount :]}
    copy.__kwdefaults__ = {name: run.wrap(value) for name, value in named.items() if value is not UNBOUND}
    try:
        result = copy(*map(run.wrap, args), **{name: run.wrap(value) for name, value in keywords.items()})
    except Unsupported:
        raise
    except Exception as error:  # it may be the user's own, or the work of a proxy: plain Python will tell
        raise _refuse(f"code that raises {type(error).__name__} while it is traced") from error
    if any(slot.value is not value for slot, value in zip(slots, captured, strict=True)):
        raise _refuse("a closure variable that a helper assigns")
    if not all(_same_items(real, snapshot) for real, snapshot in run.lent):
        raise _refuse("changing a list or dict after passing it on")
    return run.unwrap(result, {})


class _Run(dict[str, Any]):
    """One run of a copy, and also that copy's globals."""

    def __init__(self, function: OuterFunction) -> None:
        super().__init__()
        self.function, self.steps = function, 0
        self.lent: list[tuple[Any, Any]] = []  # real lists and dicts that a callee may have kept, each with a copy

    def __missing__(self, name: str) -> Any:
        return self.apply(frames.read_global, self.function, name, raw=2)

    def wrap(self, x: Traced) -> Any:
        if type(x) in _REAL:
            return x
        if type(x) is tuple:
            return tuple(map(self.wrap, x))
        if isinstance(x, Union) and not all(map(is_number, x.options)):
            raise _refuse("a value whose type is known only at run time")
        return _Proxy(self, x)

    def unwrap(self, x: Any, made: _Copies) -> Traced:
        """`made` collects the traced copy of each real list and dict."""
        if type(x) is _Proxy:
            return _inside(x)[1]
        if type(x) in _REAL or type(x) is frozenset:
            constant: Traced = x
            return constant
        if type(x) is tuple:
            return tuple(self.unwrap(item, made) for item in x)
        if type(x) is slice:
            return slice(*(self.unwrap(bound, made) for bound in (x.start, x.stop, x.step)))
        if type(x) not in (list, dict):
            raise _refuse(f"passing on a {type(x).__name__}")
        if id(x) not in made:
            made[id(x)] = x, self._copy(x, made)
        return made[id(x)][1]

    def _copy(self, x: list[Any] | dict[Any, Any], made: _Copies) -> Container:
        if isinstance(x, list):
            return new_list(self.unwrap(item, made) for item in x)
        return new_dict({dicts.constant_key(self.unwrap(k, made)): self.unwrap(v, made) for k, v in x.items()})

    def apply(self, operation: Callable[..., Traced], *operands: Any, raw: int = 0, keeps: bool = False) -> Any:
        """Trace one operation. The first `raw` operands are not unwrapped. With `keeps`, it may retain the others."""
        self.steps += 1
        if self.steps > MAX_STEPS:
            raise _refuse(f"more than {MAX_STEPS} operations")
        frame: Any = sys._getframe()
        while frame.f_globals is not self:
            frame = frame.f_back
        current().position.line = frame.f_lineno
        made: _Copies = {}
        values = [self.unwrap(operand, made) for operand in operands[raw:]]
        for real, traced in made.values():
            current().freeze(traced)  # the real one would not see a change
            if keeps:
                self.lent.append((real, real.copy()))
        return self.wrap(operation(*operands[:raw], *values))


def _same_items(a: Any, b: Any) -> bool:
    left, right = ([*x, *x.values()] if type(x) is dict else x for x in (a, b))
    return list(map(id, left)) == list(map(id, right))


def _inside(proxy: _Proxy) -> tuple[_Run, Traced]:
    inside: tuple[_Run, Traced] = object.__getattribute__(proxy, "inside")
    return inside


class _Proxy:
    __slots__ = ("inside",)

    def __init__(self, run: _Run, value: Traced) -> None:
        object.__setattr__(self, "inside", (run, value))

    def __getattribute__(self, name: str) -> Any:
        return _inside(self)[0].apply(attributes.get_attribute, self, name)

    def __setattr__(self, name: str, value: object) -> None:
        _inside(self)[0].apply(attributes.set_attribute, self, name, value, keeps=True)

    def __getitem__(self, key: object) -> Any:
        return _inside(self)[0].apply(operators.get_item, self, key)

    def __setitem__(self, key: object, value: object) -> None:
        run, owner = _inside(self)
        run.apply(operators.set_item, self, key, value, keeps=not isinstance(owner, Array))

    def __call__(self, /, *args: object, **keywords: Any) -> Any:
        run, function = _inside(self)
        if is_among(function, _EAGER):
            args = tuple(tuple(x) if type(x) is types.GeneratorType else x for x in args)

        def call(*values: Traced) -> Traced:
            return abstract.call(function, values[: len(args)], dict(zip(keywords, values[len(args) :], strict=True)))

        reads_only = is_static(function) and (not isinstance(function, type) or function in _EAGER)
        is_array_method = getattr(function, "plain", False)
        return run.apply(
            call, *args, *keywords.values(), keeps=not (reads_only or is_array_method) or function is setattr
        )

    def __iter__(self) -> Iterator[Any]:
        run, value = _inside(self)
        items = sequences.indexed(value)
        try_to_fix(items.count)
        count = static(items.count)
        if count is None or count > MAX_ITEMS:
            raise _refuse("a loop that is long, or whose length is known only at run time")
        for k in range(count):
            items.require_unchanged()
            yield run.apply(items.item, const(k), raw=1)
        items.require_unchanged()
        items.exhausted()

    def __bool__(self) -> bool:
        truth = operators.truth(_inside(self)[1])
        if not isinstance(truth, Const):
            raise _refuse("a decision on a run-time value")
        return bool(truth.value)

    def __contains__(self, item: object) -> Any:
        return _inside(self)[0].apply(operators.contains, self, item)

    def __index__(self) -> int:
        index: Any = static_value(_inside(self)[1], "an index into a list or tuple")
        return operator.index(index)

    def __hash__(self) -> int:
        return hash(static_value(_inside(self)[1], "a dict key"))

    def __repr__(self, *specification: str) -> str:
        raise _refuse("formatting a value as text")

    __str__ = __format__ = __repr__


def _forward(method: str, operation: str, name: str, *, reflected: bool = False) -> None:
    def forward(*operands: Any) -> Any:
        run, value = _inside(operands[0])
        if method == "radd" and type(operands[1]) is list and isinstance(value, ListValue):
            raise _refuse("adding a list from elsewhere to a new one")  # `+=` would come here too, and not be in place
        ordered = operands[::-1] if reflected else operands
        return run.apply(getattr(operators, operation), name, *ordered, keeps=isinstance(value, Container))

    setattr(_Proxy, f"__{method}__", forward)


for _name in UFUNCS:
    _forward(_name, "unary" if _name in UNARY else "binary", _name)
    if _name not in (*UNARY, *COMPARISONS):
        _forward(f"r{_name}", "binary", _name, reflected=True)
        _forward(f"i{_name}", "in_place", _name)
