"""`random`. Its distributions are Python, which is traced like the user's, over three draws that are made natively."""

from __future__ import annotations

import random

from jitcore.ir.analysis.ranges import interval
from jitcore.ir.values import Var
from jitcore.runtime.calling import library_helpers
from jitcore.runtime.calling.guards import Known
from jitcore.trace.boundary import boxing, python_calls
from jitcore.trace.core import abstract
from jitcore.trace.core.callables import Bound, OuterFunction
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.errors import require_machine_number
from jitcore.trace.core.refusals import refuse
from jitcore.trace.core.registry import implements
from jitcore.trace.core.slots import Instance
from jitcore.trace.core.values import Scalar, Traced, as_number, class_of, value_of

_METHODS = vars(random.Random)


def _checked(generator: Traced) -> Instance:
    if not isinstance(generator, Instance) or generator.cls is not random.Random:
        raise refuse("a draw from", generator)
    return generator


def _is_saved_global(generator: Instance) -> bool:
    """A saved program draws from the global generator of the process that loads it, and not from a copy."""
    inputs = current().inputs
    return inputs.sizes.only_program and generator.path is not None and inputs.original(generator) is random._inst


def _call(cls: type | None, name: str, generator: Traced, /, *args: Traced, **keywords: Traced) -> Scalar | None:
    """A method whose result is a float, an int that is known to fit, or None."""
    boxer, result = boxing.Boxer(), python_calls.Result()
    value = result.number(python_calls.RESULT, cls) if cls else None
    if _is_saved_global(_checked(generator)):
        template = boxer.apply(library_helpers.call_python_random, name, *args, keywords=keywords)
    else:
        handle = current().inputs.handle_of(generator, "a `random.Random`")
        template = boxer.apply(library_helpers.call_method, name, handle, *args, keywords=keywords)
    result.append(boxer, template, name, outside=True)
    return value


def _integer(name: str, generator: Traced, argument: Traced, most: int) -> Traced:
    drawn = _call(int, name, generator, argument)
    assert drawn is not None and isinstance(drawn.value, Var)
    drawn.value.declared = 0, most
    return drawn


implements(random.Random.random, raw=True)(lambda generator, /: _call(float, "random", generator))


@implements(random.Random.getrandbits)
def _getrandbits(generator: Traced, count: Traced, /) -> Traced:
    if class_of(count) is not int:
        raise refuse("getrandbits() of", count)
    bits = value_of(as_number(count))
    require_machine_number(builder().apply("less", bits, 64))
    return _integer("getrandbits", generator, count, 2 ** min(max(interval(bits)[1], 0), 63) - 1)


@implements(_METHODS["_randbelow"])
def _randbelow(generator: Traced, limit: Traced, /) -> Traced:
    source = abstract.get_attribute(generator, "getrandbits")
    if class_of(limit) is not int or not isinstance(source, Bound) or source.function is not random.Random.getrandbits:
        raise refuse("a draw from", generator)
    return _integer("_randbelow", generator, limit, max(interval(value_of(as_number(limit)))[1] - 1, 0))


@implements(random.Random.seed)
def _seed(generator: Traced, /, *args: Traced, **keywords: Traced) -> None:
    _call(None, "seed", generator, *args, **keywords)
    if not _is_saved_global(instance := _checked(generator)):
        abstract.store_attribute(instance, "gauss_next", None)  # as the call has done, unseen by the trace


@implements(random.Random.gauss)
def _gauss(generator: Traced, /, *args: Traced, **keywords: Traced) -> Traced:
    """Trace Python's own method, which keeps the second number of each pair in an attribute."""
    if _is_saved_global(_checked(generator)):
        return _call(float, "gauss", generator, *args, **keywords)
    return abstract.call(OuterFunction(_METHODS["gauss"], Known(_METHODS["gauss"])), [generator, *args], keywords)
