"""Writes whole modules: the fixtures that are used, helpers, the function, and its calls."""

import contextlib
import random
import re
from collections.abc import Sequence

from tests.differential.flow.expressions import Scope, integer
from tests.differential.flow.statements import COMPOUND, block
from tests.differential.program import Statement
from tests.differential.python.program import PythonProgram
from tests.differential.rules import Rejected

FIXTURES = {
    "total": "total = 0",
    "log": "log = [0]",
    "table": "table = {0: 1, 1: 2}",
    "counts": "counts = np.array([2, 0, 1])",
    "box": "box = types.SimpleNamespace(count=1, kept=None)",
    "Failure": "class Failure(Exception): pass",
    "opaque": "def opaque(value): return eval('value')",
    "meddle": """\
def meddle(k):
    global total
    total += eval('len(log) + box.count')
    box.count += 1
    log.append(7)
    return k + 1""",
    "Progress": """\
class Progress:
    def __init__(self, n): self.left = n
    def __iter__(self): return self
    def __next__(self):
        log.append(eval('total'))
        self.left -= 1
        if self.left < 0: raise StopIteration
        return self.left""",
    "Manager": """\
class Manager:
    def __init__(self, k): self.k = k
    def __enter__(self):
        log.append(8)
        return self.k + 1
    def __exit__(self, kind, error, traceback):
        log.append(9 if kind is None else 10)
        return self.k % 2 == 0""",
    "managed": """\
@contextlib.contextmanager
def managed(k):
    log.append(11)
    try:
        yield k + 1
    finally:
        log.append(total)""",
}
VARIABLES = {"i": "0", "j": "1", "k": "n + 1", "u": "0.5", "v": "-2.0", "w": "1", "y": "x + 1", "own": "[1]"}


def from_seed(seed: int) -> PythonProgram:
    rng = random.Random(seed)
    while True:
        with contextlib.suppress(Rejected):
            return PythonProgram(_module(Scope(rng, [])), seed)


def _module(scope: Scope) -> tuple[Statement, ...]:
    functions = []
    for _ in range(scope.one_of(0, 0, 0, 0, 0, 1, 1, 1, 1, 2)):
        name, yields = scope.fresh("helper"), scope.chance(0.4)
        inner = scope.nested(room=2, yields=yields)
        recursion = (_recursion(inner, name),) if not yields and scope.chance(0.4) else ()
        last = Statement(f"{'yield' if yields else 'return'} {integer(inner)}")
        body = (*block(inner, 1), *recursion, *block(inner, 1), last)
        functions.append(_function(name, body))
        if yields:
            scope.generators.append(name)
        else:
            scope.names.append(name + "(x, items, {} % 3)")
    inner = scope.nested(room=3, yields=scope.chance(0.08))
    body = (*block(inner.nested(room=0), 1), *COMPOUND.apply(inner), *block(inner.nested(room=1), 1))
    body = (Statement("x[3] += 1"),) * scope.chance(0.6) + body  # after which the call cannot start again
    results = scope.rng.sample([*VARIABLES], scope.rng.randint(1, 4))
    functions += [_function("program", (*body, Statement(f"return {', '.join(results)}"))), _calls(scope)]
    return (*_fixtures(functions), *functions)


def _recursion(scope: Scope, name: str) -> Statement:
    """Only `n` falls, and no other statement recurses, so the calls stay few."""
    call = f"{name}({scope.one_of('x', 'x[::-1]', 'x + 1')}, {scope.one_of('items', 'items', 'own')}, n - 1)"
    use = scope.one_of("k += {}", "return {} + j", "log.append({})", "i = {0} - {0}", "for i in range(2): j += {}")
    return Statement("if n > 0:", (Statement(use.format(call)),))


def _function(name: str, body: tuple[Statement, ...]) -> Statement:
    names = [name for name in VARIABLES if name in _words(body)] or ["i"]
    start = f"{', '.join(names)} = {', '.join(map(VARIABLES.get, names))}"
    return Statement(f"def {name}(x, items, n):", (*map(Statement, ("global total", start)), *body))


def _fixtures(functions: list[Statement]) -> list[Statement]:
    """Those that the functions name, and the earlier ones that those do."""
    words, used = _words(functions), []
    for name, definition in reversed(FIXTURES.items()):
        if name in words:
            used.insert(0, Statement(definition))
            words |= _words(used[:1])
    return used


def _words(statements: Sequence[Statement]) -> set[str]:
    return set(re.findall(r"\w+", "\n".join(map(str, statements))))


def _calls(scope: Scope) -> Statement:
    """The later calls take other paths through what the first has compiled."""
    calls = (f"result = yield x, items, {n}" for n in scope.rng.sample([0, 1, 2, 3, 3, 4], 3))
    return Statement("def calls():", tuple(map(Statement, ["x, items = np.arange(4.0), [3, 1, 2]", *calls])))
