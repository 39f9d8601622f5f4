"""Ops, the regions that they nest, and functions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from jitcore.ir.attributes import INTEGER, MARK, Schema, tuple_of
from jitcore.ir.location import Location
from jitcore.ir.types import ScalarType
from jitcore.ir.values import Const, Value, Var

if TYPE_CHECKING:
    from jitcore.ir.ops.base import OpKind


class Region:
    """Straight-line ops that take arguments from their parent op and yield values back to it."""

    __slots__ = ("args", "ops", "yields")

    def __init__(self, args: Iterable[Var] = (), ops: Iterable[Op] = (), yields: Iterable[Value] = ()) -> None:
        self.args, self.ops, self.yields = list(args), list(ops), list(yields)

    def walk(self) -> Iterator[Op]:
        """Every op inside, at any depth, in program order."""
        return walk(self.ops)


class Op:
    """Attributes are plain literals, so that the text form is the whole program."""

    __slots__ = ("attrs", "kind", "loc", "operands", "regions", "results")

    def __init__(self, kind: OpKind, operands: Sequence[Value], attrs: dict[str, Any], loc: Location) -> None:
        self.kind, self.operands, self.attrs, self.loc = kind, list(operands), attrs, loc
        self.regions: list[Region] = []
        self.results: list[Var] = []

    def __repr__(self) -> str:
        return f"<{self.results} = {self.kind.name} {self.operands}>"

    @property
    def result(self) -> Var:
        (result,) = self.results
        return result

    @property
    def body(self) -> Region:
        return self.regions[0]

    @property
    def gives_scalars(self) -> bool:
        """Whether none of its results is an array or an object."""
        return all(isinstance(result.type, ScalarType) for result in self.results)

    def walk(self) -> Iterator[Op]:
        return walk((self,)) if self.regions else iter((self,))

    def definitions(self) -> list[Var]:
        found = self.results.copy()
        for region in self.regions:
            found += region.args
        return found

    def uses(self) -> list[Var]:
        """The variables that this op itself names: in operands, in its regions' yields and in its types."""
        found: list[Var] = []
        for operand in self.operands:
            if type(operand) is Var:
                found.append(operand)
            elif type(operand) is not Const:
                found += operand.variables()
        for result in self.results:
            found += result.type.variables
        for region in self.regions:
            for value in region.yields:
                found += value.variables()
            for arg in region.args:
                found += arg.type.variables
        return found

    def free_variables(self) -> list[Var]:
        """The variables from outside that this op or anything inside it uses."""
        if not self.regions and len(self.results) < 2:
            return self.uses()
        used: list[Var] = []
        defined: set[Var] = set()
        for op in self.walk():
            used += op.uses()
            defined.update(op.definitions() if op.regions else op.results)
        return [variable for variable in dict.fromkeys(used) if variable not in defined]


def walk(sequence: Iterable[Op]) -> Iterator[Op]:
    """The ops and all those inside them, in program order."""
    pending = [iter(sequence)]  # with recursion, each op would pass through a generator for each level
    while pending:
        for op in pending[-1]:
            yield op
            if op.regions:
                for region in op.regions[::-1]:
                    pending.append(iter(region.ops))
                break
        else:
            pending.pop()


@dataclass
class Function:
    schema: ClassVar[Schema] = Schema(
        words=tuple_of(INTEGER),  # where the entry point puts each parameter
        overlaps=tuple_of(tuple_of(INTEGER)),  # the pairs of array parameters, by position, that may share memory
        misaligned=MARK,  # some array on the GPU does not start where a wide access could
    )

    name: str
    body: Region
    attrs: dict[str, Any] = field(default_factory=dict)


def producer(value: Value, kind: OpKind) -> Op | None:
    """The op of this kind that has `value` as a result, if there is one."""
    if type(value) is Var and (op := value.owner) is not None and op.kind is kind and value in op.results:
        return op
    return None
