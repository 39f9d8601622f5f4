"""Finds the array arguments that a loaded program must not copy to another layout, since it could tell."""

from __future__ import annotations

from collections.abc import Iterator

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases, accesses_in, buffer_of
from jitcore.ir.graph import Op
from jitcore.ir.types import ArrayType
from jitcore.ir.values import Value, Var
from jitcore.runtime.calling import guards as g
from jitcore.runtime.calling import sites
from jitcore.trace.tracer import TraceResult
from jitcore.utils.compile_lock import holds_compile_lock

# Library functions whose results depend on where elements lie, and the orders that make any other's do so.
_ABOUT_MEMORY = frozenset(
    ["as_strided", "byte_bounds", "getfield", "isfortran", "may_share_memory", "require", "shares_memory", "view"]
)
_ORDERS_OF_MEMORY = ("A", "K", "a", "k")
_PLAIN_CONTAINERS = (sites.make_tuple, sites.make_list, sites.make_dict, sites.make_named_tuple, sites.choose)


@holds_compile_lock
def fixed_layouts(traced: TraceResult) -> list[int]:
    """Their positions among the arguments."""
    analysis, words = _Analysis(traced), traced.function.attrs["words"]
    fixed = {words[traced.function.body.args.index(param)] for param in analysis.fixed()}
    reads = [x for x in traced.guards if isinstance(x, g.Read) and x.word in fixed]
    return [x.path.index for x in reads if isinstance(x.path, g.Argument)]


def nodes_of(template: sites.Template) -> Iterator[sites.Template]:
    yield template
    if isinstance(template, sites.Apply):
        for child in (*template.args, *template.keywords.values()):
            yield from nodes_of(child)


def _arrays(values: list[Value] | list[Var]) -> list[Value]:
    return [x for x in values if isinstance(x.type, ArrayType)]


class _Analysis:
    def __init__(self, traced: TraceResult) -> None:
        self.traced, self.aliases, self.body = traced, Aliases(traced.function), traced.function.body
        self.params = [x for x in self.body.args if isinstance(x.type, ArrayType)]
        self.exits = [op for op in self.body.walk() if op.kind.hands_to_caller or self._appends(op)]

    def fixed(self) -> Iterator[Var]:
        uses = [*self.traced.layout_uses, *(use for op in self.body.walk() for use in self._library_uses(op))]
        for array, result in uses:
            if result is None or self._sharing_shows(array, result):
                yield from self._deciding(array)
        for op in self.exits:
            for x in _arrays(op.operands):
                viewed = [param for param in self.params if self.aliases.may_alias(param, x)]
                yield from (param for param in viewed if not self._can_be_redirected(op, x, param))

    @staticmethod
    def _appends(op: Op) -> bool:
        return op.kind is ops.CALL and op.attrs["name"] in ("append", "setattr", "setitem") and "outside" in op.attrs

    def _site(self, op: Op) -> list[sites.Template]:
        return list(nodes_of(self.traced.sites[op.attrs["site"]].template))

    def _library_uses(self, op: Op) -> Iterator[tuple[Value, Value | None]]:
        if isinstance(op.kind, ops.Call):
            texts = [x.value for x in self._site(op) if isinstance(x, sites.Constant) and type(x.value) is str]
            reveals = op.attrs["name"] in _ABOUT_MEMORY or any(text in _ORDERS_OF_MEMORY for text in texts)
            results = [None] if reveals else _arrays(op.results) if op.attrs.get("views") else []
            yield from ((x, result) for x in _arrays(op.operands) for result in results)

    def _sharing_shows(self, array: Value, result: Value) -> bool:
        """Whether either is written later, or the caller gets to see both."""

        def is_either(x: Value) -> bool:
            return self.aliases.may_alias(x, array) or self.aliases.may_alias(x, result)

        assert isinstance(result, Var)
        start = next((k for k, op in enumerate(self.body.ops) if any(x is result.owner for x in op.walk())), 0)
        if any(access.writes and is_either(access.array) for access in accesses_in(self.body.ops[start:])):
            return True
        is_argument = any(map(is_either, self.params))
        return any(sum(map(is_either, set(_arrays(op.operands)))) + is_argument > 1 for op in self.exits)

    def _deciding(self, array: Value) -> list[Var]:
        """The parameters on which an array's layout may depend. A new array follows those that it is computed from."""
        buffer = buffer_of(array)
        is_new = buffer not in self.params and buffer.array.rank > 1
        return [x for x in self.params if self.aliases.may_alias(x, array) or (is_new and x.array.rank > 1)]

    def _can_be_redirected(self, op: Op, view: Value, param: Var) -> bool:
        """Whether a result that views the copy can be found afterwards, and made to view the argument."""
        if op.kind is not ops.RETURN or view.array.element is not param.array.element:
            return False
        opaque = [x for x in self._site(op) if isinstance(x, sites.Apply) and x.function not in _PLAIN_CONTAINERS]
        hidden = (op.operands[x.position] for node in opaque for x in nodes_of(node) if isinstance(x, sites.Payload))
        return view not in hidden
