"""Ints, floats, conditions and iterables, over the variables that every function has."""

from dataclasses import dataclass, field, replace

from tests.differential.rules import Choices, Rules, require

INTS, FLOATS = ("i", "j", "k"), ("u", "v")
INTEGERS, REALS, CONDITIONS = Rules(), Rules(), Rules()


@dataclass
class Scope(Choices):
    """`names` are the functions that may be called, each from an int to an int."""

    generators: list[str] = field(default_factory=list)
    room: int = 3  # for more levels of blocks
    exits: tuple[str, ...] = ("return",)  # the statements that may end a block early
    yields: bool = False
    may_assign: bool = True  # with `:=`, which comprehensions restrict

    def nested(self, **changes: object) -> "Scope":
        require(self.room)
        return replace(self, **{"names": [*self.names], "room": self.room - 1} | changes)


def integer(scope: Scope, depth: int = 1) -> str:
    """An expression that binds as tightly as a name."""
    if depth and scope.chance(0.65):
        return INTEGERS.apply(scope, depth - 1)
    return scope.one_of(*INTS * 3, "n", "total", "box.count", "1", "2", "3")


def real(scope: Scope, depth: int = 1) -> str:
    if depth and scope.chance(0.65):
        return REALS.apply(scope, depth - 1)
    return scope.one_of(*FLOATS * 2, "0.5", "x[1]")


def condition(scope: Scope) -> str:
    return CONDITIONS.apply(scope)


def iterable(scope: Scope) -> str:
    """Of a few ints."""
    if scope.generators and scope.chance(0.3):
        return f"{scope.rng.choice(scope.generators)}(x, items, {integer(scope, 0)} % 3)"
    return scope.one_of(
        *["range(n)"] * 4,
        "range(3)",
        f"range({integer(scope, 0)} % 4)",
        "range(n, -1, -2)",
        "reversed(range(n))",
        "items[:3]",
        "counts",
        f"({integer(scope, 0)}, 2)",
        "Progress(n)",
    )


@INTEGERS.add(12)
def _arithmetic(scope: Scope, depth: int) -> str:
    if scope.chance(0.3):
        return f"({integer(scope, depth)} {scope.one_of('*', '//', '%')} {scope.one_of(2, 3, 5)})"
    return f"({integer(scope, depth)} {scope.one_of('+', '+', '-', '^')} {integer(scope, depth)})"


@INTEGERS.add(1)
def _outgrows_64_bits(scope: Scope, depth: int) -> str:
    return f"({integer(scope, depth)} {scope.one_of('* 2**31', '* 3**38', '<< 61', '+ (2**63 - 4)')})"


@INTEGERS.add(1)
def _may_raise(scope: Scope, depth: int) -> str:
    a = integer(scope, depth)
    return scope.one_of(f"(6 // ({a} % 4))", f"items[{a} % 4]", f"table[{a} % 3]", f"(4, 5, 6)[{a} % 4]")


@INTEGERS.add(2)
def _state(scope: Scope, depth: int) -> str:
    return scope.one_of("len(items)", "len(log)", "items[0]", "len(own)", "table.get(1, 0)", "int((x > u).sum())")


@INTEGERS.add(4)
def _call(scope: Scope, depth: int) -> str:
    require(scope.names)
    return scope.rng.choice(scope.names).format(integer(scope, depth))


@INTEGERS.add(1)
def _uncompilable(scope: Scope, depth: int) -> str:
    return f"{scope.one_of('opaque', 'meddle')}({integer(scope, depth)})"


@INTEGERS.add(1)
def _assignment(scope: Scope, depth: int) -> str:
    require(scope.may_assign)
    return f"({scope.rng.choice(INTS)} := {integer(scope, depth)})"


@INTEGERS.add(2)
def _either(scope: Scope, depth: int) -> str:
    a, b = integer(scope, depth), integer(scope, depth)
    return scope.one_of(f"({a} if {condition(scope)} else {b})", f"({a} or {b})", f"({a} and {b})", f"max({a}, {b})")


@INTEGERS.add(1)
def _comprehension(scope: Scope, depth: int) -> str:
    inner, name = replace(scope, may_assign=False), scope.one_of("e", "i")
    item = f"{name} + {integer(inner)}"
    item = f"(k := {item})" if scope.may_assign and scope.chance(0.2) else item
    clauses = f"for {name} in {iterable(inner)}" + f" if {condition(inner)}" * scope.chance(0.3)
    return scope.one_of("sum({})", "sum([{}])", "len([{}])", "len({{{}}})", "next(({}), 0)").format(f"{item} {clauses}")


@REALS.add(6)
def _real_arithmetic(scope: Scope, depth: int) -> str:
    if scope.chance(0.4):
        return f"({real(scope, depth)} * {scope.one_of('0.5', '-1.5')})"
    return f"({real(scope, depth)} {scope.one_of('+', '-')} {real(scope, depth)})"


@REALS.add(2)
def _from_integer(scope: Scope, depth: int) -> str:
    a = integer(scope, depth)
    return scope.one_of(f"({a} * 0.5)", f"x[{a} % 4]", f"y[{a} % 3]", f"float(y[{a} % 3])", f"(1 / ({a} % 5))")


@CONDITIONS.add(5)
def _remainder(scope: Scope) -> str:
    """Mostly a rare case, or mostly the usual one."""
    return f"{integer(scope, 0)} % {scope.one_of(2, 3, 5)} {scope.one_of('==', '==', '!=')} {scope.one_of(0, 1)}"


@CONDITIONS.add(4)
def _comparison(scope: Scope) -> str:
    if scope.chance(0.25):
        return f"{real(scope, 0)} < {real(scope, 0)}"
    return f"{integer(scope, scope.chance(0.4))} {scope.one_of('<', '>', '>=', '!=')} {integer(scope, 0)}"


@CONDITIONS.add(1)
def _combined(scope: Scope) -> str:
    return f"{_remainder(scope)} {scope.one_of('and', 'or', 'and not')} {_comparison(scope)}"
