"""Checks the indices of a gather of rows in a small kernel of its own.

The host must wait for any kernel that can fail. It then waits for the small one, and goes on while the rows are moved.
"""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases
from jitcore.ir.graph import Function, Op
from jitcore.ir.rewriter import Replacer
from jitcore.ir.values import Value
from jitcore.passes.analysis.dependence import read_by, written_by
from jitcore.passes.analysis.loops import chain, counter, defined_in
from jitcore.passes.gpu.mapping._launches import Space
from jitcore.passes.gpu.mapping._stages import points_in, stages_of
from jitcore.passes.gpu.placement._host_loops import on_the_host
from jitcore.passes.options import Options

_LINE_BYTES = 128
_WIDE, _LARGE = 32, 1 << 22  # elements in a row, and in all


def split_checks(function: Function, options: Options) -> Function:
    nests = (op for op in on_the_host(function.body) if op.kind is ops.FORALL and not op.results)
    return _Splitter({nest: end for nest in nests if (end := _end_of_checks(function, nest))}).run(function)


def _end_of_checks(function: Function, nest: Op) -> int:
    """How many of a row's ops should run first, in a nest of their own."""
    body = chain(nest)[-1].body
    end = max((k + 1 for k, op in enumerate(body.ops) if ops.may_raise(op)), default=0)
    head, width = body.ops[:end], max((points_in(stage) or _WIDE for stage in stages_of(body)), default=1)
    if not head or width < _WIDE or (points_in(nest) or _LARGE) * width < _LARGE:
        return 0
    if any(op.regions or not op.gives_scalars for op in head):
        return 0
    return 0 if written_by(head) or Aliases(function).may_any_alias(read_by(head), written_by([nest])) else end


class _Splitter(Replacer[int]):
    def replace(self, op: Op, end: int) -> Sequence[Value]:
        b, loops = self.b, chain(op)
        space, head, rest = Space(self, loops), loops[-1].body.ops[:end], loops[-1].body.ops[end:]
        used = {variable for inner in rest for variable in inner.free_variables()}
        kept = [x for inner in head for x in inner.results if x in used]

        def check() -> list[Value]:
            for search in (x for x in head if x.kind is ops.SEARCH and x.operands[0] not in defined_in(op)):
                self.prefetch(self.value(search.operands[0]), self.value(counter(loops[-1]) - loops[-1].operands[0]))
            self.rewrite(head)
            return self.values(kept)

        def work(*offsets: Value) -> None:
            self.mapping |= {x: b.load(table, offsets) for x, table in zip(kept, tables, strict=True)}
            self.rewrite(rest)

        tables = space.tabulate(kept, check)
        space.nest(work)
        return []

    def prefetch(self, array: Value, line: Value) -> None:
        """In so short a kernel, a search would otherwise wait for memory at each of its steps in turn."""
        b, first = self.b, line * (_LINE_BYTES // array.array.element.dtype.itemsize)

        def emit() -> None:
            b.emit(ops.PREFETCH, [array, first])

        b.branch(b.apply("less", first, array.array.shape[0]), emit)
