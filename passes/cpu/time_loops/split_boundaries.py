"""Loop distribution for boundary conditions that fusion has joined only because a grid is square."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import accesses_in
from jitcore.ir.graph import Function, Op
from jitcore.ir.rewriter import Replacer
from jitcore.ir.values import Value
from jitcore.passes.analysis.loops import counter
from jitcore.passes.cpu.time_loops.steps import nests_of, time_loops
from jitcore.passes.options import Options


def split_boundaries(function: Function, options: Options) -> Function:
    """In a time loop, `u[0, :] = 0` and `v[:, 0] = 0` get loops of their own: one is an edge, the other a sweep."""
    nests = (op for loop in time_loops(function.body) for op in nests_of(loop))
    nests = (op for op in nests if not ops.may_raise(op))  # errors must keep their order
    return _Splitter({op: parts for op in nests if len(parts := _parts(op)) > 1}).run(function)


def _parts(nest: Op) -> list[list[Op]]:
    """Its statements, gathered into runs that walk along a row and runs that walk across rows."""
    parts: list[list[Op]] = []
    along = None
    for statement in _statements(nest):
        arrays = (x for x in accesses_in(statement) if x.at and len(x.at) > 1)
        ways = {
            k == x.array.array.order[-1]
            for x in arrays
            for k, i in enumerate(x.at or ())
            if counter(nest) in i.variables()
        }
        if not parts or (len(ways) == 1 and along is not None and ways != {along}):
            parts.append([])
        parts[-1] += statement
        along = ways.pop() if len(ways) == 1 else along
    return parts


def _statements(nest: Op) -> Iterator[list[Op]]:
    """The body, cut wherever no value is live."""
    body = nest.body.ops
    last_use = {x: k for k, op in enumerate(body) for x in op.free_variables()}
    last_use |= {x: len(body) - 1 for value in nest.body.yields for x in value.variables()}
    reaches = itertools.accumulate(
        (max((last_use.get(x, k) for x in op.results), default=k) for k, op in enumerate(body)), max
    )
    ends = [k + 1 for k, reach in enumerate(reaches) if reach == k]
    return (body[start:end] for start, end in itertools.pairwise([0, *ends]))


class _Splitter(Replacer[list[list[Op]]]):
    def replace(self, nest: Op, parts: list[list[Op]]) -> Sequence[Value]:
        start, stop = self.values(nest.operands)
        for part in parts:
            is_last = part is parts[-1]

            def body(i: Value, part: list[Op] = part, is_last: bool = is_last) -> list[Value]:
                self.bind(nest.body.args, [i])
                self.rewrite(part)
                return self.values(nest.body.yields if is_last else ())

            results = self.b.forall(start, stop, body, nest.attrs.get("combine", ()) if is_last else ())
        return results
