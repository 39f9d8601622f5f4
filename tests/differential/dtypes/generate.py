"""Fills templates of statements with expressions of the right sort, and keeps those that NumPy can run.

A sort is a letter for the kind of element, in lower case for a scalar and in upper case for an array: `d` is a date,
`t` a duration, `i` an integer, `f` a float, `b` a bool and `r` a record. All arrays have one length.
"""

import random
import re
import warnings
from dataclasses import dataclass, field, replace

from tests.differential.arrays.program import ArrayProgram
from tests.differential.dtypes.arguments import LAYOUTS
from tests.differential.program import Statement
from tests.differential.rules import Choices

UNITS = ("D", "D", "s", "s", "h", "m", "ms", "W", "15m")
CALENDAR = ("M", "Y", "3M")
FIELDS = {"f": ("f8", "f4"), "i": ("i8", "i4", "i2"), "b": ("?",), "d": ("M8[s]", "M8[D]"), "t": ("m8[m]", "m8[s]")}
EXTRAS = (("u1",), ("S3",), ("c16",), ("f2",), ("f4", (3,)), ([("a", "i2"), ("b", "f8")],))
COMPARISONS = ("<", "<=", "==", "!=", ">", ">=")

# These hold for scalars and for arrays. `{D}` has the rank of the result, and `{d}` may also be a scalar.
EITHER = {
    "d": "({D} + {t}); ({T} + {d}); ({D} - {t}); ({D} + {i}); {D}.astype('M8[{unit}]'); {D}.astype('M8[{calendar}]');"
    "np.maximum({D}, {d}); np.fmin({D}, {d})",
    "t": "({D} - {d}); ({T} + {t}); ({T} - {t}); (-{T}); abs({T}); ({T} * {i}); ({F} * {t}); ({T} / {i}); ({T} // {i});"
    "({T} / {f}); ({T} % {t}); {T}.astype('m8[{unit}]'); {I}.astype('m8[{unit}]'); np.minimum({T}, {t})",
    "i": "({T} // {t}); {T}.astype(np.int64); {D}.view('i8'); ({I} + {i}); {B}.astype('i4')",
    "f": "({T} / {t}); ({F} * {f}); ({F} - {i}); ({F} + 0.25)",
    "b": "({D} {compare} {d}); ({T} {compare} {t}); np.isnat({D}); np.isnat({T}); ({F} {compare} {i}); (~{B})",
    "r": "{R}",
}
ARRAYS = {
    "d": "np.where({B}, {D}, {d}); np.sort({D}); np.full(n, {d}); {D}.copy()",
    "t": "np.where({B}, {t}, {T}); np.cumsum({T}); np.append(np.diff({D}), {t}); np.roll({T}, 2)",
    "i": "np.searchsorted(np.sort({D}), {D}); np.argsort({T}, kind='stable')",
    "r": "{R}.copy(); np.zeros_like({R}); {R}[np.argsort({I}, kind='stable')]; {R}.view(np.recarray)",
}
REDUCTIONS = {
    "d": "{D}.min(); {D}.max(); np.datetime64('2020-02-29')",
    "t": "{T}.sum(); {T}.mean(); {T}.max(); np.ptp({D}); np.timedelta64(30, '{unit}'); np.timedelta64(n, '{unit}')",
    "i": "{D}.argmax(); {T}.argmin(); np.searchsorted(np.sort({D}), {d}, 'right'); np.int64(3)",
}
WRITES = [
    "{X}[{index}] = {x}",
    "{X}[{index}] = {x}",
    "{X}[1:] = {X}[:-1]",
    "{X}[{B} != 0] = {x}",
    "{X}[::2] = {x}",
    "{X}[...] = {X}",
]
RECORD_WRITES = [
    "{R}[{index}]['f'] += {f}",
    "{R}['f'][{index}] = {f}",
    "{R}[{index}]['d'] = {d}",
    "{R}['t'] += {t}",
    "{R}['f'] *= {F}",
    "{R}[{index}]['i'] = {index}",
    "{R}['b'] = {B}",
    "{R}.view(np.recarray)[{index}].t = {t}",
    "{R}['d'][{index}] -= {t}",
    "{R}[['f', 'i']] = {R}[['f', 'i']]",
    "{R}[{index}][['d', 'b']] = ({d}, {b})",
]
SELECTIONS = ("{X}[{B}]", "{X}[1::2]", "{X}[[0, -1, 0]]")


@dataclass
class Scope(Choices):
    sorts: dict[str, str] = field(default_factory=dict)
    indices: tuple[str, ...] = ("0", "-1", "n // 2")

    def fill(self, template: str, depth: int, *, is_scalar: bool = False) -> str:
        words = {"unit": UNITS, "calendar": CALENDAR, "compare": COMPARISONS, "index": self.indices}

        def hole(match: re.Match) -> str:
            if match[1] in words:
                return self.one_of(*words[match[1]])
            return self.expression(match[1].lower() if is_scalar else match[1], depth)

        return re.sub(r"\{(\w+)\}", hole, template)

    def expression(self, sort: str, depth: int) -> str:
        kind, names = sort.lower(), [name for name in self.names if self.sorts[name] == sort]
        if names and (depth <= 0 or self.chance(0.25)):
            return self.one_of(*names)
        if sort.islower() and (depth <= 0 or self.chance(0.3)):
            return self.fill(f"{{{sort.upper()}}}[{{index}}]", depth - 1)
        if kind != "r" and (depth <= 0 or self.chance(0.15)):
            return self.fill(f"{{R}}['{kind}']", depth - 1, is_scalar=sort.islower())
        own = (ARRAYS if sort.isupper() else REDUCTIONS).get(kind)
        if own and self.chance(0.3) and "k" not in self.indices:
            return self.fill(self.one_of(*own.split(";")).strip(), depth - 1)
        template = self.one_of(*EITHER[kind].split(";")).strip()
        if sort.isupper() and self.chance(0.5):
            template = re.sub(r"\{\w\}", lambda match: match[0].upper(), template)
        return self.fill(template, depth - 1, is_scalar=sort.islower())

    def of_one_kind(self, template: str, kinds: str, depth: int) -> str:
        kind = self.one_of(*kinds)
        return self.fill(template.replace("{X}", f"{{{kind.upper()}}}").replace("{x}", f"{{{kind}}}"), depth)

    def write(self) -> Statement:
        if self.chance(0.5):
            return Statement(self.fill(self.one_of(*RECORD_WRITES), self.one_of(0, 0, 1)))
        return Statement(self.of_one_kind(self.one_of(*WRITES), "dtr", self.one_of(0, 1)))

    def loop(self) -> Statement:
        inner, body = replace(self, indices=("k", "k", "k - 1", "0")), []
        for _ in range(self.rng.randint(1, 3)):
            scalars = [name for name in self.names if self.sorts[name].islower()]
            if self.chance(0.4):
                name = self.one_of(*scalars)
                step = Statement(f"{name} = {inner.expression(self.sorts[name], 1)}")
            else:
                step = inner.write()
            body.append(Statement(inner.fill("if {b}:", 1), (step,)) if self.chance(0.4) else step)
        return Statement("for k in range(n):", tuple(body))

    def statement(self) -> Statement:
        if self.chance(0.5):
            return self.loop() if self.chance(0.4) else self.write()
        name = self.fresh("v")
        if self.chance(0.15):
            return Statement(f"{name} = {self.of_one_kind(self.one_of(*SELECTIONS), 'dtrf', 1)}", defines=(name,))
        self.sorts[name] = self.one_of(*"DDTTIFBRdtr")
        return Statement(f"{name} = {self.expression(self.sorts[name], 2)}", defines=(name,))


def _call(rng: random.Random, units: list[str], fields: list[tuple], align: bool) -> str:
    count = rng.choice((1, 2, 5, 37, 70))
    lines = ["from tests.differential.dtypes.arguments import dates, table", f"n = {count}"]
    for name, code, unit in zip(("a", "b", "u", "w"), ("M8", "M8", "m8", "m8"), units, strict=True):
        lines.append(f"{name} = dates('{code}[{unit}]', n, {rng.choice(LAYOUTS)!r}, {rng.randrange(99)})")
    lines += [f"{name} = table({fields}, {align}, n, {rng.choice(LAYOUTS)!r})" for name in "pq"]
    lines += ["q = p[::-1]"] * (rng.random() < 0.15) + ["when, span = b[0], w[-1]"]
    return "\n".join(lines)


def from_seed(seed: int) -> ArrayProgram:
    rng = random.Random(seed)
    sorts = {"a": "D", "b": "D", "u": "T", "w": "T", "p": "R", "q": "R", "when": "d", "span": "t"}
    fields = [(kind, rng.choice(codes)) for kind, codes in FIELDS.items()]
    fields += [(f"extra{k}", *extra) for k, extra in enumerate(rng.sample(EXTRAS, rng.randint(0, 2)))]
    rng.shuffle(fields)
    shared = [rng.choice(UNITS), rng.choice(UNITS + CALENDAR), *rng.choices(UNITS, k=2)], fields, rng.random() < 0.4
    calls = tuple(_call(rng, *shared) for _ in range(rng.choice((1, 1, 2))))
    program = ArrayProgram(("n", *sorts), calls, size_optimizations=rng.random() < 0.65)
    scope = Scope(rng, list(sorts), sorts)
    for _ in range(rng.randint(2, 6)):
        statement = scope.statement()
        longer = replace(program, statements=(*program.statements, statement))
        with warnings.catch_warnings(action="ignore"):
            if not any(longer.errors()):
                program = longer
                scope.names += [name for name in statement.defines if name in scope.sorts]
    return replace(program, outputs=("when", "span", *program.variables))
