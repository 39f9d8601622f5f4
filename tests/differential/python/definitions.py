"""What a module holds besides its classes: data, helpers, generators and callbacks."""

from tests.differential.program import Statement
from tests.differential.python.classes import method, write_enum, write_manager
from tests.differential.python.expressions import SHARED, literal, number
from tests.differential.python.scope import Scope
from tests.differential.python.statements import MAX_DEPTH, WRITES, block, body
from tests.differential.rules import Rules

DEFINITIONS = Rules()
DEFINITIONS.add(1)(write_enum)
DEFINITIONS.add(2)(write_manager)


def container(scope: Scope) -> str:
    return scope.one_of(
        *("[1, 2, 3]", "[4, 0]", "[0.5, 2.0]", "[1.5, -1.0, 0.0]", "[1, 2.5]", "[]", "[0.5 * e for e in range(20)]"),
        *("{'x': 1, 'y': 2}", "{'x': 0.5}", "{'y': 1.5, 0: 3}", "{}", "np.array([1.0, 2.0, 4.0])"),
        *scope.one_of(
            ("[[1, 2], [3]]", "[[0.5] * 2] * 2"), ("[[e, 1] for e in range(70)]",), ("[[0.0, 1.0]] * 70",), ()
        ),
    )


def instance(scope: Scope) -> str:
    if scope.offers.get("class") and scope.chance(0.85):
        return f"{scope.offered('class')}({literal(scope)})"
    return f"types.SimpleNamespace(x={literal(scope)}, data={scope.place('list', 'dict', 'ndarray', 'number')})"


def _function_scope(scope: Scope) -> Scope:
    return scope.nested("k", depth=MAX_DEPTH - 1, exits=("return",))


@DEFINITIONS.add(3)
def _aliases(scope: Scope) -> list[Statement]:
    a, owner = scope.place(*SHARED), scope.place("object")
    match scope.one_of("holder", "holder", "data", "peer", "dict"):
        case "holder":
            return scope.define("g", scope.one_of(a, f"[{a}, {a}]", f"[{a}]", f"{{'z': {a}}}", f"({a}, 1)"))
        case "data":
            return scope.run(f"{owner}.data = {scope.place('list', 'dict', 'ndarray')}")
        case "peer":
            return scope.run(f"{owner}.peer = {scope.place('object')}")
    return scope.define("g", f"vars({owner})")


@DEFINITIONS.add(4)
def _helper(scope: Scope) -> list[Statement]:
    name, inner = scope.fresh("helper"), _function_scope(scope)
    default = scope.one_of("", "", literal(scope), "[1]")
    if default:
        scope.run(f"d = {default}")
        inner.names.append("d")
    statements = scope.run(method(f"{name}(k{', d=' * bool(default)}{default})", *body(inner)))
    if scope.chance(0.15):
        statements += scope.run(f"{name}.x = 1")
    scope.names.append(name)
    return statements


@DEFINITIONS.add(2)
def _callable(scope: Scope) -> list[Statement]:
    name = scope.fresh("helper")
    match scope.one_of("counter", "counter", "method", "partial", "cached", "decorated"):
        case "counter":
            count = Statement("def count(k):", tuple(map(Statement, ("nonlocal total", "total += k", "return total"))))
            lines = [Statement(f"def make_{name}(total):", (count, Statement("return count")))]
            lines.append(f"{name} = make_{name}({literal(scope)})")
        case "method":
            lines = [f"{name} = {scope.place('object')}.step"]
        case "partial":
            lines = [f"{name} = functools.partial(lambda a, k: len(a) + k, {scope.place('list', 'dict')})"]
        case "cached":
            lines = [method(f"{name}(k)", "return k + 1", decorator="@functools.lru_cache")]
        case _:
            wrapper = method("wrapper(*args, **keywords)", "return fn(*args, **keywords) + 1")
            lines = [Statement(f"def wrap_{name}(fn):", (wrapper, Statement("return wrapper")))]
            lines.append(f"{name} = wrap_{name}({scope.place('function')})")
    statements = scope.run(*lines)
    scope.names.append(name)
    return statements


@DEFINITIONS.add(2)
def _generator(scope: Scope) -> list[Statement]:
    """Its writes show how far it has run."""
    name, inner = scope.fresh("generate"), _function_scope(scope)
    scope.run("k = 2")
    steps = (Statement(f"yield {number(inner)}"), *block(inner, 1, WRITES))
    match scope.one_of("straight", "straight", "loop", "loop", "cleanup", "delegate"):
        case "straight":
            steps += (Statement(f"yield {number(inner)}"),)
        case "loop":
            steps = (Statement("for _ in range(3):", steps),)
        case "cleanup":
            steps = Statement("try:", steps), Statement("finally:", block(inner, 1, WRITES))
        case _:
            sources = [f"{earlier}(k)" for earlier in scope.offers.get("generator", ())]
            steps += (Statement(f"yield from {scope.one_of('(k, 1)', *sources)}"),)
    statements = scope.run(method(f"{name}(k)", *steps))
    scope.offer("generator", name)
    return statements


@DEFINITIONS.add(2)
def _callback(scope: Scope) -> list[Statement]:
    """Code that a library calls, and that reads and writes the program's state."""
    name, writes = scope.fresh("out"), block(scope.nested(depth=MAX_DEPTH), 2, WRITES)
    if scope.chance(0.5):
        definition = Statement(f"class Writer_{name}:", (method("write(self, text)", *writes),))
        lines, use = [f"{name} = Writer_{name}()"], f"print({{}}, file={name})"
    else:
        definition = Statement(f"class Handler_{name}(logging.Handler):", (method("emit(self, record)", *writes),))
        lines = [f"{name} = logging.Logger('log')", f"{name}.addHandler(Handler_{name}())"]
        use = f"{name}.warning('%s', {{}})"
    statements = scope.run(definition, *lines)
    scope.offer("output", use)
    return statements


@DEFINITIONS.add(1)
def _error(scope: Scope) -> list[Statement]:
    name = scope.fresh("Error")
    members = [method("__init__(self, k)", "super().__init__(k, 1)", "self.x = k")] * scope.chance(0.4)
    scope.offer("error", name)
    return scope.run(Statement(f"class {name}({scope.one_of('Exception', 'KeyError', 'ValueError')}):", tuple(members)))


@DEFINITIONS.add(1)
def _record(scope: Scope) -> list[Statement]:
    name = scope.fresh("Record")
    if scope.chance(0.3):
        scope.offer("type", name)
        header = f"@typing.runtime_checkable\nclass {name}(typing.Protocol):"
        return scope.run(Statement(header, (method("step(self, k)", "pass"),)))
    statements = scope.run(f"{name} = collections.namedtuple({name!r}, 'x data', defaults=[()])")
    return statements + scope.define("g", f"{name}({literal(scope)}, {scope.place('list', 'dict')})")


@DEFINITIONS.add(1)
def _built_in_subclass(scope: Scope) -> list[Statement]:
    name = scope.fresh("Sub")
    base, value, member = scope.one_of(
        ("list", "[1, 2]", method("append(self, k)", "super().append(k + 1)")),
        ("list", "[1, 2]", method("__len__(self)", "return 5")),
        ("dict", "x=1", method("__missing__(self, k)", "return 6")),
        ("dict", "x=1", method("__setitem__(self, i, k)", "super().__setitem__(i, 7)")),
        ("float", "1.5", method("__radd__(self, k)", "return 8.0")),
        ("int", "2", method("__gt__(self, k)", "return True")),
    )
    return scope.run(Statement(f"class {name}({base}):", (member,))) + scope.define("g", f"{name}({value})")


@DEFINITIONS.add(2)
def _several_objects(scope: Scope) -> list[Statement]:
    """A long list is copied in bulk, and may hold an object that is reached in other ways too."""
    new, old = instance(scope), scope.place("object")
    long = (f"[{new} for _ in range(20)]", f"[{new} for _ in range(20)] + [{old}]", f"[{new}] * 20")
    return scope.define("g", scope.one_of(*[f"[{new}, {old}]"] * 3, *long))
