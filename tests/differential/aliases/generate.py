"""All the objects of one program are of one kind, so that any name or item can take the place of any other."""

import random
from typing import NamedTuple

from tests.differential.program import Statement
from tests.differential.python.program import PythonProgram


class Kind(NamedTuple):
    """Each is a format: of a number, of an object, and of both."""

    new: str
    read: str
    changes: tuple[str, ...]


KINDS = (
    Kind("Cell({})", "{}.x", ("{}.x = {}", "{}.x += {}")),
    Kind("Cell(Cell({}))", "{}.x.x", ("{}.x.x = {}", "{}.x = Cell({})")),
    Kind("Cell([{}])", "{}.x[-1]", ("{}.x[0] = {}", "{}.x.append({})", "{}.x = [{}]")),
    Kind("Cell(np.full(2, {}))", "int({}.x[0])", ("{}.x[0] = {}", "{}.x += {}")),
    Kind("{{'x': {}}}", "{}['x']", ("{}['x'] = {}", "{}.update(x={})")),
    Kind("[{}]", "sum({})", ("{}[0] = {}", "{}.append({})", "{}[:] = [{}, 1]", "{}.insert(0, {})")),
    Kind("(1, [{}])", "{}[1][-1]", ("{}[1][0] = {}", "{}[1].append({})")),
    Kind("{{{}}}", "sum({})", ("{}.add({})",)),
    Kind("collections.deque([{}])", "{}[-1]", ("{}.append({})",)),
    Kind("np.full(2, {})", "int({}[0])", ("{}[0] = {}", "{}[:] += {}")),
    Kind("np.full(3, {})[1:]", "int({}[0])", ("{}[0] = {}",)),
)
NAMES = ("a", "b", "c")
CELL = "class Cell:\n    def __init__(self, x): self.x = x"


class Writer:
    def __init__(self, rng: random.Random) -> None:
        self.rng, self.kind = rng, rng.choice(KINDS)
        # A program that does everything would seldom compile whole.
        self.changes, self.compares, self.shares = (rng.random() < share for share in (0.5, 0.3, 0.4))

    def number(self) -> str:
        return self.rng.choice(["n", "i", "i + n", "t % 5", "7"])

    def condition(self) -> str:
        tests = [f"{self.number()} > 2", f"({self.number()}) % 2", f"{self.kind.read.format(self.place())} > 3"]
        return self.rng.choice([*tests, *[f"{self.place()} is {self.place()}"] * (2 * self.compares)])

    def place(self) -> str:
        items = ["own[-1]", "own[0]", "own[i % len(own)]", "table[0]"]
        return self.rng.choice([*NAMES, *NAMES, *items, *["box.x", "items[-1]", "items[i % 2]"] * self.shares])

    def new(self) -> str:
        return self.kind.new.format(self.number())

    def value(self) -> str:
        simple = self.rng.choice([self.place, self.place, self.new])
        return simple() if self.rng.random() < 0.75 else f"({simple()} if {self.condition()} else {self.value()})"

    def statement(self, room: int) -> Statement:
        rng, name = self.rng, self.rng.choice(NAMES)
        if room and rng.random() < 0.4:
            heads = [f"if {self.condition()}:", "for i in range(n):", "for i in range(2):", f"for {name} in own[:3]:"]
            return Statement(rng.choice(heads), self.block(room - 1))
        lines = [
            f"{name} = {self.value()}",
            f"{self.place()} = {self.value()}",
            f"{name}, {self.place()} = {self.place()}, {name}",
            f"own.append({self.value()})",
            f"own = [{self.value()} for _ in range(n + 1)]",
            f"own = {rng.choice(['own[::-1]', 'own[-2:] * 2', f'[{name}] * (n + 1)', f'own[:2] + [{name}]'])}",
            f"table[{self.number()}] = {self.value()}",
            f"t += {self.kind.read.format(self.place())} % 9",
            *[f"items.append({self.value()})"] * self.shares,
            *[rng.choice(self.kind.changes).format(self.place(), self.number())] * (4 * self.changes),
        ]
        return Statement(rng.choice(lines))

    def block(self, room: int) -> tuple[Statement, ...]:
        return tuple(self.statement(room) for _ in range(self.rng.randint(1, 3)))

    def module(self) -> tuple[Statement, ...]:
        new = self.kind.new.format
        start = ["i = t = 0", f"a, b, c = {new('n')}, {new(1)}, {new(2)}", f"own, table = [{new(3)}], {{0: {new(4)}}}"]
        seen = [*NAMES, "own", "table", f"[{self.kind.read.format('y')} for y in own]"]
        end = f"return t, {', '.join(self.rng.sample(seen, self.rng.randint(1, 4)))}"
        body = (*map(Statement, start), *self.block(2), *self.block(1), Statement(end))
        calls = [f"result = yield items, box, {n}" for n in self.rng.sample(range(5), 2)]
        calls.insert(0, f"items, box = [{new(5)}, {new(6)}], Cell({new(8)})")
        functions = (
            Statement("def program(items, box, n):", body),
            Statement("def calls():", tuple(map(Statement, calls))),
        )
        return Statement(CELL), *functions


def from_seed(seed: int) -> PythonProgram:
    return PythonProgram(Writer(random.Random(seed)).module(), seed)
