"""Classes, each with a few features of the data model. All are made from one number."""

import contextlib
import copy
from dataclasses import dataclass, field

from tests.differential.program import Statement
from tests.differential.python.expressions import attribute, literal, number
from tests.differential.python.scope import Scope
from tests.differential.python.statements import MAX_DEPTH, WRITES, block, body, function
from tests.differential.rules import Rejected, Rules, require

FEATURES = Rules()
OPERATORS = {"add": "+", "sub": "-", "mul": "*", "or": "|", "matmul": "@"}
COMPARISONS = {"lt": "<", "gt": ">", "le": "<=", "eq": "==", "ne": "!="}


def method(signature: str, *lines: str | Statement, decorator: str = "") -> Statement:
    statements = tuple(Statement(line) if isinstance(line, str) else line for line in lines)
    return function(f"{decorator}\n" * bool(decorator) + f"def {signature}:", statements)


@dataclass
class Class:
    name: str
    bases: list[str]
    decorator: str = ""
    members: list[Statement] = field(default_factory=list)
    needs: list[Statement] = field(default_factory=list)  # descriptors' classes and metaclasses
    offers: list[tuple[str, str]] = field(default_factory=list)

    def offer(self, purpose: str, text: str) -> None:
        self.offers.append((purpose, text))

    def statements(self) -> list[Statement]:
        header = f"{self.decorator}class {self.name}({', '.join(self.bases)}):".replace("():", ":")
        return [*self.needs, Statement(header, tuple(self.members))]


def write_class(scope: Scope) -> list[Statement]:
    earlier = scope.offers.get("class", [])
    cls = Class(scope.fresh("C"), earlier[-1:] if scope.chance(0.65) else [])
    _add_constructor(scope, cls)
    scope.run(*cls.statements(), f"self = {cls.name}(1.5)")
    for _ in range(scope.rng.randint(1, 3)):
        longer = Class(**{name: copy.copy(value) for name, value in vars(cls).items()})
        with contextlib.suppress(Rejected):
            # A method is offered nothing, so that it cannot call itself.
            FEATURES.apply(scope.nested("self", depth=MAX_DEPTH - 1, exits=("return",), offers={}), longer)
            scope.run(*longer.statements(), f"self = {cls.name}(1.5)")
            cls = longer
    for purpose, text in (*cls.offers, ("class", cls.name), ("type", cls.name)):
        scope.offer(purpose, text)
    scope.names += [cls.name] * scope.chance(0.3)
    return scope.run(*cls.statements())


def _add_constructor(scope: Scope, cls: Class) -> None:
    second = literal(scope)
    if scope.chance(0.3):
        options = scope.one_of("", "", "(frozen=True)", "(slots=True)", "(order=True)", "(eq=False)")
        cls.decorator = f"@dataclasses.dataclass{options}\n"
        cls.members += [Statement("x: float"), Statement(f"y: float = {second}")]
        if scope.chance(0.4):
            cls.members.append(Statement("data: list = dataclasses.field(default_factory=list)"))
        if scope.chance(0.25):
            cls.members.append(method("__post_init__(self)", "object.__setattr__(self, 'y', self.x + 1)"))
    elif not cls.bases or scope.chance(0.5):
        lines = ["super().__init__(x + 1)" if cls.bases else "self.x = x"]
        lines += [f"self.y = {second}"] * scope.chance(0.6)
        if scope.chance(0.5):
            lines.append(f"self.data = {scope.one_of('[x]', '[]', 'dict(x=x)', scope.place('list', 'dict'))}")
        if scope.chance(0.2):
            cls.members.append(
                Statement("__slots__ = ('z',)" if cls.bases else "__slots__ = ('x', 'y', 'data', 'peer')")
            )
        cls.members.append(method("__init__(self, x)", *lines))


def _effect(scope: Scope) -> list[str]:
    """Sometimes, a trace that shows how often a hook ran, and when."""
    if not scope.chance(0.35):
        return []
    counter = scope.place("number", where=lambda place: place.text.startswith("g"))
    return [f"{counter} += 1"]


@FEATURES.add(7)
def _plain_method(scope: Scope, cls: Class) -> None:
    statements = body(scope.nested("k", depth=scope.depth))
    if cls.bases and hasattr(scope.evaluate(cls.bases[0]), "step") and scope.chance(0.6):
        statements = (Statement(f"k = super({scope.one_of('', f'{cls.name}, self')}).step(k)"), *statements)
    name = scope.one_of("step", "step", "step", "__call__")
    cls.members.append(method(f"{name}(self, k)", *statements))
    cls.offer("method", name)


@FEATURES.add(1)
def _class_method(scope: Scope, cls: Class) -> None:
    if scope.chance(0.5):
        cls.members.append(method("step(cls, k)", "return getattr(cls, 'z', 1) + k", decorator="@classmethod"))
    else:
        cls.members.append(method("step(k)", f"return k - {literal(scope)}", decorator="@staticmethod"))
    cls.offer("method", "step")


@FEATURES.add(4)
def _class_attribute(scope: Scope, cls: Class) -> None:
    line = f"{attribute(scope)} = {literal(scope)}" if scope.chance(0.8) else "data = [1, 2]"
    cls.members.insert(0, Statement(line))


@FEATURES.add(4)
def _property(scope: Scope, cls: Class) -> None:
    name = scope.one_of("y", "z", "z")
    decorator = scope.one_of("@property", "@property", "@functools.cached_property")
    result = scope.one_of("self.x * 2", f"self.x - {literal(scope)}", "self.peer.x", "len(self.data)", "self.x + 1")
    cls.members.append(method(f"{name}(self)", *_effect(scope), f"return {result}", decorator=decorator))
    if decorator == "@property" and scope.chance(0.6):
        cls.members.append(method(f"{name}(self, k)", *_effect(scope), "self.x = k / 2", decorator=f"@{name}.setter"))


@FEATURES.add(4)
def _descriptor(scope: Scope, cls: Class) -> None:
    descriptor, name = scope.fresh("Descriptor"), attribute(scope)
    stored = repr(scope.one_of(name, f"_{name}"))
    read, write = scope.one_of(
        (f"obj.__dict__.get({stored}, 1)", f"obj.__dict__[{stored}] = k + 1"),
        (f"getattr(obj, '_{name}', 1)", f"obj._{name} = k + 1"),
        ("self.value", "self.value = k"),
    )
    get = method("__get__(self, obj, owner=None)", "if obj is None: return 5", *_effect(scope), f"return {read} * 2")
    put = method("__set__(self, obj, k)", *_effect(scope), write)
    delete = method("__delete__(self, obj)", "self.value = 0")
    hooks = scope.one_of((get,), (get,), (get, put), (get, put), (get, put), (get, delete), (put,))
    cls.needs.append(Statement(f"class {descriptor}:", (Statement("value = 3"), *hooks)))
    cls.members.append(Statement(f"{name} = {descriptor}()"))


@FEATURES.add(3)
def _getattr(scope: Scope, cls: Class) -> None:
    answer = scope.one_of(f"return {literal(scope)}", "return self.x + 1", "return getattr(self.peer, 'x')")
    lines = [Statement(f"if name {scope.one_of('==', '>=')} 'z':", (Statement(answer),)), "raise AttributeError(name)"]
    cls.members.append(method("__getattr__(self, name)", *_effect(scope), *lines))


@FEATURES.add(3)
def _setattr(scope: Scope, cls: Class) -> None:
    store = scope.one_of("object.__setattr__(self, name, k)", "super().__setattr__(name, k)", "self.__dict__[name] = k")
    change = Statement(f"if name == {attribute(scope)!r}:", (Statement(scope.one_of("k = k % 3", "k = -k")),))
    cls.members.append(method("__setattr__(self, name, k)", *_effect(scope), change, store))


@FEATURES.add(1)
def _getattribute(scope: Scope, cls: Class) -> None:
    require(scope.chance(0.5))
    result = f"return 9 if name == {attribute(scope)!r} else object.__getattribute__(self, name)"
    cls.members.append(method("__getattribute__(self, name)", result))


def _declines(scope: Scope, cls: Class) -> list[str]:
    test = scope.one_of(f"isinstance(k, {cls.name})", f"not isinstance(k, {cls.name})", "isinstance(k, int)")
    return [f"if {test}: return NotImplemented"] * scope.chance(0.4)


@FEATURES.add(5)
def _operator(scope: Scope, cls: Class) -> None:
    name = scope.one_of("add", "add", *OPERATORS)
    symbol = OPERATORS[name]
    for prefix in scope.one_of(("",), ("r",), ("", "r"), ("", "r"), ("i",), ("", "i")):
        result = f"self.x - getattr(k, 'x', k) + {scope.rng.randint(1, 90)}"
        ending = [f"self.x = {result}", "return self"] if prefix == "i" else [f"return {result}"]
        cls.members.append(method(f"__{prefix}{name}__(self, k)", *_effect(scope), *_declines(scope, cls), *ending))
        if prefix == "i":
            cls.offer("statement", f"{{a}} {symbol}= {{k}}")
        else:
            cls.offer("number", f"({{k}} {symbol} {{a}})" if prefix else f"({{a}} {symbol} {{k}})")
            cls.offer("number", f"({{a}} {symbol} {{b}})")


@FEATURES.add(2)
def _comparison(scope: Scope, cls: Class) -> None:
    name = scope.rng.choice(list(COMPARISONS))
    result = f"return self.x {scope.one_of('<', '==', '>=')} getattr(k, 'x', k)"
    cls.members.append(method(f"__{name}__(self, k)", *_effect(scope), *_declines(scope, cls), result))
    for symbol in {"lt": "<>", "gt": "<>", "le": ("<=", ">=")}.get(name, ("==", "!=")):
        for form in ("{{a}} {} {{b}}", "{{a}} {} {{k}}", "{{k}} {} {{a}}"):
            cls.offer("condition", form.format(symbol))


@FEATURES.add(4)
def _protocol(scope: Scope, cls: Class) -> None:
    signature, result, purpose, form = scope.one_of(
        ("__bool__(self)", "return bool(self.x > 1)", "condition", "{a}"),
        ("__len__(self)", "return 2 if self.x > 1 else 0", "condition", "{a}"),
        ("__contains__(self, k)", "return self.x - k", "condition", "{k} in {a}"),
        ("__getitem__(self, k)", "return (self.x, 1.0)[k]", "number", "{a}[0]"),
        ("__getitem__(self, k)", "return (self.x, 1.0)[k]", "number", "sum({a})"),
        ("__setitem__(self, i, k)", "self.x = i + k", "statement", "{a}[1] = {k}"),
        ("__iter__(self)", "yield from (self.x, 2)", "number", "max({a})"),
        ("__iter__(self)", "return iter([self.x, 2])", "condition", "{k} in {a}"),
        ("__neg__(self)", "return 1 - self.x", "number", "(-{a})"),
        ("__abs__(self)", "return self.x + 4", "number", "abs({a})"),
        ("__float__(self)", "return self.x / 4", "number", "float({a})"),
        ("__index__(self)", "return 1", "number", "(4, 5)[{a}]"),
        ("__repr__(self)", "return f'<{self.x}>'", "statement", "print({a})"),
    )
    cls.members.append(method(signature, *_effect(scope), result))
    cls.offer(purpose, form)


@FEATURES.add(2)
def _metaclass(scope: Scope, cls: Class) -> None:
    require(not any(base.startswith("metaclass") for base in cls.bases))
    meta = scope.fresh("Meta")
    member = scope.one_of(
        Statement(f"z = {literal(scope)}"),
        method("z(cls)", "return 11", decorator="@property"),
        method("__call__(cls, x)", *_effect(scope), "return super().__call__(x + 1)"),
        method("__instancecheck__(cls, obj)", "return hasattr(obj, 'y')"),
    )
    cls.needs.append(Statement(f"class {meta}(type):", (member,)))
    cls.bases.append(f"metaclass={meta}")


@FEATURES.add(1)
def _private_name(scope: Scope, cls: Class) -> None:
    cls.members += [Statement("__total = 1"), method("step(self, k)", "self.__total += k", "return self.__total")]
    cls.offer("method", "step")


@FEATURES.add(1)
def _mixin(scope: Scope, cls: Class) -> None:
    mixin = scope.fresh("Mixin")
    member = scope.one_of(Statement(f"{attribute(scope)} = 4"), method("step(self, k)", "return self.x - k"))
    cls.needs.append(Statement(f"class {mixin}:", (member,)))
    cls.bases.insert(0, mixin)
    cls.offer("method", "step")


@FEATURES.add(1)
def _new(scope: Scope, cls: Class) -> None:
    cls.members.append(method("__new__(cls, *args)", *_effect(scope), "return object.__new__(cls)"))


def write_enum(scope: Scope) -> list[Statement]:
    name, base = scope.fresh("Kind"), scope.one_of("Enum", "Enum", "IntEnum", "Flag")
    members = [Statement("A = 1"), Statement("B = 2"), method("scaled(self, k)", "return self.value * k")]
    if base == "Enum" and scope.chance(0.5):
        members.append(method("__init__(self, value)", "self.x = value / 2"))
    statements = scope.run(Statement(f"class {name}(enum.{base}):", tuple(members)))
    scope.offer("member", f"{name}.A")
    scope.offer("member", f"{name}.B")
    return statements + scope.define("g", scope.offered("member"))


def write_manager(scope: Scope) -> list[Statement]:
    """A context manager that gives a number."""
    name, inner = scope.fresh("Manager"), scope.nested(depth=MAX_DEPTH)
    before, after = block(inner.nested(), 1, WRITES), block(inner.nested(), 1, WRITES)
    if scope.chance(0.5):
        swallows = scope.one_of("False", "None", "True", "kind is KeyError", "kind is not None")
        members = (
            method("__init__(self, k)", "self.k = k"),
            method("__enter__(self)", *before, "return self.k"),
            method("__exit__(self, kind, error, traceback)", *after, f"return {swallows}"),
        )
        definition = Statement(f"class {name}:", members)
    else:
        clause = scope.one_of("finally:", "finally:", "except LookupError:")
        lines = Statement("try:", (Statement(f"yield {number(inner, 0)}"),)), Statement(clause, after)
        definition = method(f"{name}(k)", *before, *lines, decorator="@contextlib.contextmanager")
    scope.offer("manager", name)
    return scope.run(definition)
