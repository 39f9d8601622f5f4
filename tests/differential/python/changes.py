"""What the caller does between two calls, which a program compiled for the first must notice."""

import re

from tests.differential.program import Statement
from tests.differential.python.definitions import container, instance
from tests.differential.python.expressions import BIG_INTS, SHARED, attribute, key, literal
from tests.differential.python.scope import Place, Scope, kind_of
from tests.differential.rules import Rules, require

CHANGES = Rules()  # each takes the text of the functions too, so as to change what they use
ODD_NUMBERS = ("True", "False", "0.0", "-0.0", "1.0", "np.float64(2)", "np.int64(1)", "math.inf", "2**62", *BIG_INTS)
HOOKS = (
    "__getattr__ = lambda self, name: {'z': 8, 'y': 6}[name] if name in 'yz' else object.__getattribute__(self, name)",
    "__getattribute__ = lambda self, name: 9 if name == 'x' else object.__getattribute__(self, name)",
    "__setattr__ = lambda self, name, k: object.__setattr__(self, name, 4 if name in 'xyz' else k)",
    "__bool__ = lambda self: False",
    "__len__ = lambda self: 0",
    "__eq__ = lambda self, k: True",
    "__add__ = lambda self, k: 21",
    "__radd__ = lambda self, k: 22",
    "__iadd__ = lambda self, k: self",
    "__call__ = lambda self, k: 23",
    "__init__ = lambda self, x: object.__setattr__(self, 'x', 24)",
    "step = lambda self, k: k + 25",
)


def some_number(scope: Scope) -> str:
    return scope.rng.choice(ODD_NUMBERS) if scope.chance(0.15) else literal(scope)


def _used(scope: Scope, text: str, *kinds: str) -> Place:
    """A place whose last step the functions mention."""
    words = set(re.findall(r"\w+", text))
    return scope.place(*kinds, where=lambda place: re.findall(r"\w+", place.text)[-1] in words)


def _class(scope: Scope) -> str:
    return scope.offered("class")


@CHANGES.add(4)
def _number(scope: Scope, text: str) -> list[Statement]:
    return scope.run(f"{_used(scope, text, 'number')} = {some_number(scope)}")


@CHANGES.add(4)
def _attribute_appears_or_vanishes(scope: Scope, text: str) -> list[Statement]:
    owner, name = _used(scope, text, "object"), attribute(scope)
    shadow = f"vars({owner})[{name!r}] = {literal(scope)}"
    return scope.run(scope.one_of(f"{owner}.{name} = {some_number(scope)}", shadow, f"del {owner}.{name}"))


@CHANGES.add(4)
def _class_attribute(scope: Scope, text: str) -> list[Statement]:
    target = f"{_class(scope)}.{attribute(scope)}"
    value = scope.one_of(literal(scope), literal(scope), "property(lambda self: 12, lambda self, k: None)")
    return scope.run(f"del {target}" if scope.chance(0.25) else f"{target} = {value}")


@CHANGES.add(3)
def _hook(scope: Scope, text: str) -> list[Statement]:
    if scope.chance(0.2):
        return scope.run(f"{_used(scope, text, 'object')}.step = lambda k: k + 26")
    return scope.run(f"{_class(scope)}.{scope.rng.choice(HOOKS)}")


@CHANGES.add(1)
def _descriptor(scope: Scope, text: str) -> list[Statement]:
    require(names := re.findall(r"class (Descriptor\d+)", text))
    change = scope.one_of("value = 13", "__set__ = lambda self, obj, k: None", "__get__ = lambda self, obj, cls: 14")
    return scope.run(f"{scope.rng.choice(names)}.{change}")


@CHANGES.add(2)
def _class_of_object(scope: Scope, text: str) -> list[Statement]:
    owner = _used(scope, text, "object")
    return scope.run(f"{owner}.__class__ = {_class(scope)}" if scope.chance(0.5) else f"{owner} = {instance(scope)}")


@CHANGES.add(5)
def _aliasing(scope: Scope, text: str) -> list[Statement]:
    a = _used(scope, text, *SHARED)
    if scope.chance(0.3):
        return scope.run(f"{a} = copy.copy({a})")
    if kind_of(a.value) == "dict" and scope.chance(0.2):
        return scope.run(f"{a} = vars({scope.place('object')})")
    return scope.run(f"{a} = {scope.place(kind_of(a.value), where=lambda b: b.value is not a.value)}")


@CHANGES.add(4)
def _contents(scope: Scope, text: str) -> list[Statement]:
    a = _used(scope, text, "list", "dict")
    if kind_of(a.value) == "list":
        return scope.run(a.text + scope.one_of(f".append({some_number(scope)})", ".pop()", ".clear()", ".reverse()"))
    which = key(scope)
    changes = f"{a}[{which}] = {some_number(scope)}", f"del {a}[{which}]", f"{a}[{which}] = {a}.pop({which})"
    return scope.run(scope.one_of(*changes, f"{a} = collections.defaultdict(int, {a})"))


@CHANGES.add(1)
def _container(scope: Scope, text: str) -> list[Statement]:
    return scope.run(f"{_used(scope, text, 'list', 'dict', 'ndarray')} = {container(scope)}")


@CHANGES.add(4)
def _helper(scope: Scope, text: str) -> list[Statement]:
    helper = _used(scope, text, "function")
    changes = " = lambda k: k - 27", " = lambda k: k - 27", ".__defaults__ = (28,)", ".x = 29"
    return scope.run(helper.text + scope.one_of(*changes, ".__code__ = (lambda k, d=0: k + 30).__code__"))


@CHANGES.add(1)
def _built_in(scope: Scope, text: str) -> list[Statement]:
    require(names := re.findall(r"\b(abs|max|min|len|sum|round)\(", text))
    return [Statement(f"globals()[{scope.rng.choice(names)!r}] = lambda *args, **keywords: 2")]


@CHANGES.add(2)
def _member(scope: Scope, text: str) -> list[Statement]:
    return scope.run(f"{_used(scope, text, 'member')} = {scope.offered('member')}")
