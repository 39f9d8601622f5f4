"""Fills templates of statements with expressions of the right sort, and keeps most of those that pandas can run.

`{S}` is a Series of numbers, `{B}` one of bools and `{x}` a number. What is inexact is only returned, and never used.
"""

import contextlib
import random
import re
from dataclasses import dataclass, field, replace

from tests.differential.arrays.inexact import SUMMED
from tests.differential.arrays.program import ArrayProgram
from tests.differential.executors import Executor
from tests.differential.program import Statement
from tests.differential.rules import Choices

DTYPES = ("f8", "f8", "f8", "f8", "f4", "i8", "i8", "i4", "i1", "u1", "u8")
NAMES = ("a", "a", "b", None, 1, (1, 2))
WORDS = {
    "operator": "+ - * / + - * // %",
    "compare": "< <= == != > >=",
    "periods": "1 1 -1 2 0 lag -lag 50",
    "position": "0 -1 n//2 lag",
    "skip": "skipna=True skipna=True skipna=False",
}
TEMPLATES = {
    "S": "({S} {operator} {S}); ({S} {operator} {x}); ({x} {operator} {S}); ({S} * {B}); ({S} + {S}.values); (-{S});"
    "abs({S}); ({S} ** 2); np.maximum({S}, {S}); np.fmin({x}, {S}); np.subtract({S}, {x}); np.sign({S}); np.floor({S});"
    "{S}.where({B}); {S}.where({B}, {x}); {S}.where({B}, {S}); {S}.mask({B}.values, {x}); {S}.fillna({x});"
    "{S}.clip({x}, {x}); {S}.clip(upper={S}); np.clip({S}, {x}, None); {S}.shift({periods}); {S}.diff({periods});"
    "{S}.shift({periods}, fill_value={x}); {S}.cumsum({skip}); {S}.cumprod(); {S}.cummax({skip}); {S}.cummin();"
    "{B}.cumsum(); {S}.round(1); {S}.astype(float); {S}.astype('f4'); {B}.astype(int); frame['p']; frame.q; frame[0];"
    "type(s)(np.where({B}, {S}, {x}), index=s.index); ({S} if {x} > 0 else {S}); type(s)({S})",
    "B": "({S} {compare} {S}); ({S} {compare} {x}); ({B} & {B}); ({B} | {B}); (~{B}); {S}.isna(); np.isfinite({S})",
    "x": "0; 1; 2; -3; 0.5; 2.0; 0.1; np.nan; scale; lag; np.float32(1.5); np.int8(2); {S}.max(); {S}.min({skip});"
    "{S}.iloc[{position}]; {S}.count(); {B}.sum(); len({S})",
}
RESULTS = (
    "{S}.sum({skip}); {S}.mean({skip}); {S}.std({skip}); np.var({S}); {S}.any(); {B}.all(); {B}.mean(); np.exp({S});"
    "{S}.to_numpy(); list({S}); {S}[{position}]; {S}.name; np.arctan2({S}, {S}); type(frame)(dict(a={S}, b={B}, c={x}))"
)
UPDATES = (
    "{own} += {x}; {own} *= {S}; {own}.iloc[{position}] = {x}; {own}[{position}] = {x}; {own} = {S};"
    "{own}[{B}] = {x}; {own}.name = 'new'"
)


class SeriesProgram(ArrayProgram):
    """It is run as programs in ordinary Python are, since part of it may be left to pandas."""

    @property
    def options(self) -> dict[str, object]:
        return {}

    def check(self, executor: Executor) -> None:
        with contextlib.ExitStack() as held:
            for switch in executor.switches:
                held.enter_context(switch())
            super().check(executor)


@dataclass
class Scope(Choices):
    sorts: dict[str, str] = field(default_factory=dict)

    def fill(self, templates: str, depth: int) -> str:
        def hole(match: re.Match) -> str:
            if match[1] in WORDS:
                return self.one_of(*WORDS[match[1]].split())
            names = [name for name in self.names if self.sorts[name] == match[1].replace("own", "S")]
            is_leaf = match[1] == "own" or (match[1] != "x" and (depth <= 0 or self.chance(0.4)))
            return self.one_of(*names) if is_leaf else self.fill(TEMPLATES[match[1]], depth - 1)

        return re.sub(r"\{(\w+)\}", hole, self.one_of(*templates.split(";")).strip())

    def statement(self) -> Statement:
        if self.chance(0.2):
            update = Statement(self.fill(UPDATES, 1))
            return Statement("for _ in range(lag):", (update,)) if self.chance(0.4) else update
        name = self.fresh(SUMMED if self.chance(0.3) else "v")
        self.sorts[name] = self.one_of(*"SSSSB") if SUMMED not in name else ""
        return Statement(f"{name} = {self.fill(TEMPLATES.get(self.sorts[name], RESULTS), 1)}", defines=(name,))


def _call(rng: random.Random, dtypes: list[str]) -> str:
    index = rng.choice(("default", "default", "hours", "later", "letters"))
    lines = ["from tests.differential.series.arguments import column, pd", f"n = {rng.choice((0, 1, 3, 7, 7, 20, 20))}"]
    for name, dtype in zip(("s", "t", "p", "q", "m"), (*dtypes, "?"), strict=True):
        own = "later" if name == "t" and rng.random() < 0.04 else index
        lines.append(f"{name} = column({dtype!r}, n, {own!r}, {rng.choice(NAMES)!r}, {rng.randrange(999)})")
    lines += [
        "frame = pd.DataFrame({'p': p, 'q': q, 0: p})",
        f"lag, scale = {rng.randrange(4)}, {rng.choice((0.0, 1.5))}",
    ]
    return "\n".join(lines + ["s.attrs['unit'] = 'm'"] * (rng.random() < 0.03))


def from_seed(seed: int) -> SeriesProgram:
    rng = random.Random(seed)
    dtypes, sorts = rng.choices(DTYPES, k=4), {"s": "S", "t": "S", "m": "B"}
    calls = tuple(_call(rng, dtypes) for _ in range(rng.choice((1, 1, 2))))
    program = SeriesProgram(("n", "lag", "scale", "frame", *sorts), calls)
    scope = Scope(rng, list(sorts), sorts)
    for _ in range(rng.randint(1, 3)):
        statement = scope.statement()
        longer = replace(program, statements=(*program.statements, statement))
        if not any(longer.errors()) or rng.random() < 0.3:
            program = longer
            scope.names += statement.defines
    return replace(program, outputs=("s", "t", *program.variables))
