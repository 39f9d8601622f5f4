"""Evaluates expressions and assignment targets."""

from __future__ import annotations

import ast
import functools
import itertools
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any

from jitcore.ir.values import Value, static
from jitcore.runtime.calling import sites
from jitcore.trace.control import flow, iteration
from jitcore.trace.core import abstract
from jitcore.trace.core.callables import LocalFunction
from jitcore.trace.core.context import Operands, Position, builder, current
from jitcore.trace.core.errors import evaluate, fail, require
from jitcore.trace.core.operator_names import OPERATORS, UFUNCS
from jitcore.trace.core.refusals import refuse
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import Columns, ListValue, new_dict, new_list, now
from jitcore.trace.core.values import Character, Text, Traced, class_of, is_python_number, is_static, number
from jitcore.trace.interpreter import attributes, checkpoints, operators
from jitcore.trace.interpreter.frames import Frame
from jitcore.trace.numpy.core import temporaries
from jitcore.trace.python import allocation_sites, containers, dicts, masked_overflow, model_hooks, sequences, strings
from jitcore.trace.python.models import tuples
from jitcore.trace.python.stdlib import constant_sets
from jitcore.trace.source.definitions import FunctionNode
from jitcore.trace.source.folded_sets import folded_set
from jitcore.trace.source.liveness import assigned_names

_DISPLAYS = (ast.List, ast.ListComp, ast.Dict, ast.DictComp, ast.Set, ast.SetComp, ast.JoinedStr)
_MAKERS = (*_DISPLAYS, ast.Call, ast.BinOp, ast.Subscript)
_OPERATIONS = (ast.BinOp, ast.Compare, ast.Subscript, ast.Call)
_COMPUTED = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Call)
_EVALUATORS: dict[type, Callable[[Frame, Any], Traced]] = {}


def _evaluates(*kinds: type) -> Callable[[Callable[[Frame, Any], Traced]], None]:
    return lambda evaluator: _EVALUATORS.update(dict.fromkeys(kinds, evaluator))


def value_of_node(frame: Frame, node: ast.expr) -> Traced:
    position = frame.position
    outer, position.node = position.node, node
    if type(node) not in _EVALUATORS:
        raise Unsupported(f"the expression `{ast.unparse(node)}`")
    value = checkpoints.evaluate(frame, node, _made if isinstance(node, _MAKERS) else _EVALUATORS[type(node)])
    if isinstance(node, _OPERATIONS) and type(position) is Position and _is_plain(value):
        current().note_operands(Operands.PLAIN)
    position.node = outer
    return value


def _is_plain(x: Traced) -> bool:
    return isinstance(x, tuple | ListValue | Text | Character) or is_python_number(x)


def _made(frame: Frame, node: ast.expr) -> Traced:
    return allocation_sites.made_here(node, lambda: _EVALUATORS[type(node)](frame, node))


def test(frame: Frame, node: ast.expr) -> Value:
    """The truth of an expression, as an IR value. Here `and` and `or` need not keep their operands."""
    value = checkpoints.evaluate(frame, node, _tests) if isinstance(node, ast.BoolOp) else value_of_node(frame, node)
    outer, frame.position.node = frame.position.node, node
    truth = operators.truth(value)
    frame.position.node = outer
    return truth


def _tests(frame: Frame, node: ast.BoolOp) -> Traced:
    return _short_circuit(node, node.values, lambda part: number(test(frame, part), bool))


def _several(frame: Frame, nodes: Sequence[ast.expr]) -> list[Traced]:
    values: list[Traced] = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            values += iteration.unpack(value_of_node(frame, node.value))
        else:
            values.append(value_of_node(frame, node))
    return values


_evaluates(ast.Constant)(lambda frame, node: node.value)
_evaluates(ast.Name)(lambda frame, node: frame.read(node.id))
_evaluates(ast.Tuple)(lambda frame, node: tuple(_several(frame, node.elts)))
_evaluates(ast.List)(lambda frame, node: new_list(_several(frame, node.elts)))


@_evaluates(ast.Slice)
def _slice(frame: Frame, node: ast.Slice) -> Traced:
    return slice(*(part and value_of_node(frame, part) for part in (node.lower, node.upper, node.step)))


@_evaluates(ast.Dict)
def _dict(frame: Frame, node: ast.Dict) -> Traced:
    pairs: list[tuple[Traced, Traced]] = []
    for key, value in zip(node.keys, node.values, strict=True):
        if key is None:
            pairs += dicts.pairs(value_of_node(frame, value))
        else:
            pairs.append((value_of_node(frame, key), value_of_node(frame, value)))
    is_known = all(is_static(key) for key, _ in pairs)
    return new_dict(evaluate(dict, pairs)) if is_known else dicts.from_pairs(tuple(pairs))


@_evaluates(ast.Set)
def _set(frame: Frame, node: ast.Set) -> Traced:
    """It takes the steps that CPython takes, since those decide the order of the items."""
    if folded := folded_set(frame.outer.function.__code__, node):
        return constant_sets.display(folded.items) if folded.is_copied else evaluate(frozenset, folded.items)
    plain = list(itertools.takewhile(lambda x: not isinstance(x, ast.Starred), node.elts))

    def operand(x: ast.expr) -> Traced:
        return value_of_node(frame, x.value if isinstance(x, ast.Starred) else x)

    made = constant_sets.display(tuple(map(operand, plain)) if plain else operand(node.elts[0]))
    for x in node.elts[len(plain) or 1 :]:
        abstract.call(abstract.get_attribute(made, "update" if isinstance(x, ast.Starred) else "add"), [operand(x)], {})
    return made


@_evaluates(ast.Attribute)
def _attribute(frame: Frame, node: ast.Attribute) -> Traced:
    return attributes.get_attribute(value_of_node(frame, node.value), frame.definition.mangle(node.attr))


@_evaluates(ast.Subscript)
def _subscript(frame: Frame, node: ast.Subscript) -> Traced:
    return operators.get_item(value_of_node(frame, node.value), value_of_node(frame, node.slice))


@_evaluates(ast.BinOp)
def _binary(frame: Frame, node: ast.BinOp) -> Traced:
    name = OPERATORS[type(node.op)]
    if name in ("and", "mod") and _multiplies(node.left):
        return masked_overflow.reduce(name, _low_bits(frame, node.left), value_of_node(frame, node.right))
    (x, x_is_temporary), (y, y_is_temporary) = _operand(frame, node.left), _operand(frame, node.right)
    result = operators.binary(name, x, y)
    with current().operation(UFUNCS[name].__name__):
        return temporaries.laid_out(name, result, x, y, (x_is_temporary, y_is_temporary))


def _operand(frame: Frame, node: ast.expr) -> tuple[Traced, bool]:
    """Its value, and whether that is a temporary array."""
    time, value = now(), value_of_node(frame, node)
    return value, isinstance(node, _COMPUTED) and temporaries.is_temporary(value, time)


def _multiplies(node: ast.expr) -> bool:
    if not isinstance(node, ast.BinOp) or OPERATORS[type(node.op)] not in masked_overflow.OPERATORS:
        return False
    return isinstance(node.op, ast.Mult | ast.LShift) or _multiplies(node.left) or _multiplies(node.right)


def _low_bits(frame: Frame, node: ast.expr) -> Traced:
    if not isinstance(node, ast.BinOp) or not _multiplies(node):
        return value_of_node(frame, node)
    operands = _low_bits(frame, node.left), _low_bits(frame, node.right)
    outer, frame.position.node = frame.position.node, node
    value = masked_overflow.combine(OPERATORS[type(node.op)], *operands)
    frame.position.node = outer
    return value


@_evaluates(ast.UnaryOp)
def _unary(frame: Frame, node: ast.UnaryOp) -> Traced:
    if isinstance(node.op, ast.Not):
        return number(builder().apply("logical_not", test(frame, node.operand)), bool)
    return operators.unary(OPERATORS[type(node.op)], value_of_node(frame, node.operand))


@_evaluates(ast.BoolOp)
def _boolean(frame: Frame, node: ast.BoolOp) -> Traced:
    return _short_circuit(node, node.values, lambda part: value_of_node(frame, part))


def _short_circuit(node: ast.BoolOp, parts: Sequence[ast.expr], value: Callable[[ast.expr], Traced]) -> Traced:
    first = value(parts[0])
    if len(parts) == 1:
        return first
    is_or = isinstance(node.op, ast.Or)
    arms = (lambda: is_or if class_of(first) is bool else first), lambda: _short_circuit(node, parts[1:], value)
    return flow.branch(operators.truth(first), *(arms if is_or else arms[::-1]))


@_evaluates(ast.Compare)
def _compare(frame: Frame, node: ast.Compare) -> Traced:
    def chain(left: Traced, k: int) -> Traced:
        if k + 1 == len(node.ops):
            return _comparison(node.ops[k], left, _last_comparand(frame, node.comparators[k], node.ops[k], left))
        right = value_of_node(frame, node.comparators[k])
        result = _comparison(node.ops[k], left, right)
        return flow.branch(operators.truth(result), lambda: chain(right, k + 1), lambda: result)

    return chain(value_of_node(frame, node.left), 0)


def _last_comparand(frame: Frame, node: ast.expr, operator: ast.cmpop, left: Traced) -> Traced:
    """A display that is only searched need not be built."""
    if not isinstance(node, ast.Set | ast.List) or not isinstance(operator, ast.In | ast.NotIn):
        return value_of_node(frame, node)
    items = tuple(_several(frame, node.elts))
    if isinstance(node, ast.Set) and not operators.is_key((left, items)):
        raise refuse("a search of a set for", left)
    return items


def _comparison(operator: ast.cmpop, left: Traced, right: Traced) -> Traced:
    if type(operator) in OPERATORS:
        return operators.binary(OPERATORS[type(operator)], left, right)
    is_identity = isinstance(operator, ast.Is | ast.IsNot)
    with current().operation("is" if is_identity else "in"):
        result = operators.identical(left, right) if is_identity else operators.contains(right, left)
    if isinstance(operator, ast.IsNot | ast.NotIn):
        return number(builder().apply("logical_not", operators.truth(result)), bool)
    return result


@_evaluates(ast.IfExp)
def _conditional(frame: Frame, node: ast.IfExp) -> Traced:
    return flow.branch(
        test(frame, node.test), lambda: value_of_node(frame, node.body), lambda: value_of_node(frame, node.orelse)
    )


@_evaluates(ast.NamedExpr)
def _named(frame: Frame, node: ast.NamedExpr) -> Traced:
    value = value_of_node(frame, node.value)
    frame.write(node.target.id, value)
    return value


@_evaluates(ast.Call)
def _call(frame: Frame, node: ast.Call) -> Traced:
    function = value_of_node(frame, node.func)
    if function is zip and not node.keywords and len(node.args) == 1 and isinstance(node.args[0], ast.Starred):
        return _transposed(value_of_node(frame, node.args[0].value))
    args = _several(frame, node.args)
    keywords: dict[str, Traced] = {}
    for keyword in node.keywords:
        value = value_of_node(frame, keyword.value)
        given: dict[Any, Traced] = {keyword.arg: value} if keyword.arg else dicts.entries(value)
        if not all(isinstance(name, str) for name in given):
            fail(TypeError, "keywords must be strings")
        if repeated := keywords.keys() & given.keys():
            fail(TypeError, f"got multiple values for keyword argument {min(repeated)!r}")
        keywords |= given
    if function is super and not args:
        args = _implicit_arguments_of_super(frame)
    checkpoints.calling(frame, function)
    return abstract.call(function, args, keywords)


def _implicit_arguments_of_super(frame: Frame) -> list[Traced]:
    spec = frame.definition.node.args
    parameters = [*spec.posonlyargs, *spec.args]
    if not parameters or "__class__" not in frame.outer.function.__code__.co_freevars:
        raise Unsupported("super() outside a method")
    return [frame.read("__class__"), frame.read(parameters[0].arg)]


def _transposed(rows: Traced) -> Traced:
    """`zip(*rows)`, which may have any number of arguments."""
    rows = sequences.materialized(rows)

    def modelled_zip() -> Traced:
        return model_hooks.call_model(tuples.transposed, rows)

    def unrolled_zip(reason: Unsupported | None = None) -> Traced:
        return abstract.call(zip, iteration.unpack(rows), {})

    if isinstance(rows, ListValue) and isinstance(contents := containers.contents_of(rows), Columns):
        if (count := static(contents.count)) is None:
            return modelled_zip()
        if count > containers.MAX_CHOICES:
            return flow.first_that_compiles(modelled_zip, unrolled_zip)
    return unrolled_zip()


def make_function(frame: Frame, node: FunctionNode) -> Traced:
    spec = node.args
    positional = spec.posonlyargs + spec.args
    given = [
        *zip(positional[len(positional) - len(spec.defaults) :], spec.defaults, strict=True),
        *zip(spec.kwonlyargs, spec.kw_defaults, strict=True),
    ]
    defaults = {arg.arg: value_of_node(frame, default) for arg, default in given if default is not None}
    function = LocalFunction(frame.definition.nested(node), frame, defaults)
    return function if defaults else frame.functions.setdefault(node, function)


_evaluates(ast.Lambda)(make_function)


@_evaluates(ast.JoinedStr)
def _text(frame: Frame, node: ast.JoinedStr) -> Traced:
    return _string(sites.join_text, *_several(frame, node.values))


@_evaluates(ast.FormattedValue)
def _formatted(frame: Frame, node: ast.FormattedValue) -> Traced:
    value = value_of_node(frame, node.value)
    if node.conversion != -1:
        value = _string({"s": str, "r": repr, "a": ascii}[chr(node.conversion)], value)
    return _string(format, value, value_of_node(frame, node.format_spec) if node.format_spec else "")


def _string(function: Callable[..., Any], *args: Traced) -> Traced:
    with current().operation("format"):
        return strings.to_text(function, *args)


@_evaluates(ast.GeneratorExp, ast.ListComp, ast.SetComp, ast.DictComp)
def _comprehension(frame: Frame, node: ast.GeneratorExp | ast.ListComp | ast.SetComp | ast.DictComp) -> Traced:
    has_own_frame = isinstance(node, ast.GeneratorExp) or sys.version_info < (3, 12)
    if has_own_frame and _bare_supers(node) > _bare_supers(node.generators[0].iter):
        raise Unsupported("super() in a comprehension")
    outermost = iteration.delegate(value_of_node(frame, node.generators[0].iter))
    element = (
        ast.copy_location(ast.Tuple([node.key, node.value], ast.Load()), node)
        if isinstance(node, ast.DictComp)
        else node.elt
    )

    def produce(consume: iteration.Consumer, stop: iteration.Stop | None) -> None:
        consumer = current().position
        names = assigned_names(clause.target for clause in node.generators)
        scope = Frame(frame.definition, frame.outer, frame, frame.position, names)

        def clause(k: int) -> None:
            if k == len(node.generators):
                item = value_of_node(scope, element)
                with current().user_code(consumer):
                    consume(item)
                return
            loop = node.generators[k]

            def filtered(conditions: Sequence[ast.expr]) -> None:
                if conditions:
                    flow.branch(test(scope, conditions[0]), lambda: filtered(conditions[1:]), lambda: None, inner)
                else:
                    clause(k + 1)

            def body(item: Traced) -> None:
                assign(scope, loop.target, item)
                filtered(loop.ifs)

            inner = scope.dead_unless(assigned_names(earlier.target for earlier in node.generators[: k + 1]))
            own = scope.dead_unless(assigned_names(earlier.target for earlier in node.generators[:k]))
            items = value_of_node(scope, loop.iter) if k else outermost
            iteration.for_each(items, body, stop=stop, carried=flow.Carried(dead=own), key=loop)

        with current().user_code(frame.position):
            clause(0)

    generator = iteration.Iterator(types.GeneratorType, produce)
    if isinstance(node, ast.GeneratorExp):
        return generator
    return abstract.call({ast.ListComp: list, ast.SetComp: set, ast.DictComp: dict}[type(node)], [generator], {})


def _bare_supers(node: ast.expr) -> int:
    return sum(isinstance(x, ast.Call) and getattr(x.func, "id", "") == "super" and not x.args for x in ast.walk(node))


def assign(frame: Frame, target: ast.expr, value: Traced) -> None:
    outer, frame.position.node = frame.position.node, target
    match target:
        case ast.Name():
            frame.write(target.id, value)
        case ast.Subscript():
            operators.set_item(value_of_node(frame, target.value), value_of_node(frame, target.slice), value)
        case ast.Attribute():
            attributes.set_attribute(value_of_node(frame, target.value), frame.definition.mangle(target.attr), value)
        case ast.Tuple() | ast.List():
            _unpack_into(frame, target.elts, value)
    frame.position.node = outer


def _unpack_into(frame: Frame, targets: Sequence[ast.expr], value: Traced) -> None:
    star = next((k for k, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
    with current().operation("unpack"):
        items = iteration.unpack(value, len(targets)) if star is None else _around_star(value, star, len(targets) - 1)
    for target, item in zip(targets, items, strict=True):
        assign(frame, target.value if isinstance(target, ast.Starred) else target, item)


def _around_star(value: Traced, before: int, named: int) -> list[Traced]:
    """The values for `named` plain targets, and a list for the starred one, which comes after `before` of them."""
    items = sequences.to_list(value)
    count = containers.list_length(items)
    message = f"not enough values to unpack (expected at least {named}, got {{}})"
    require(builder().apply("greater_equal", count, named), ValueError, message, count)
    keys = [*range(before), slice(before, before - named or None), *range(before - named, 0)]
    return [allocation_sites.made_here(ast.Starred, functools.partial(containers.get_item, items, key)) for key in keys]
