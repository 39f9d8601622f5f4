"""Recognises the sites that draw one number, and describes their arguments to a sampler."""

from __future__ import annotations

import random
from collections.abc import Mapping, Sequence

import numpy as np

from jitcore.runtime import entry
from jitcore.runtime.calling import abi, guards, site_helpers
from jitcore.runtime.calling.sites import Apply, Constant, Payload, SiteInfo, Template
from jitcore.runtime.random.distributions import DISTRIBUTIONS, Parameter, by_name
from jitcore.runtime.random.samplers import Argument, Draw, sampler

_REALS = (abi.PythonScalar(float), abi.NumpyScalar(np.dtype(np.float64)))
_INTEGERS = (abi.PythonScalar(int), abi.NumpyScalar(np.dtype(np.int64)))
_GLOBAL_GENERATORS: dict[object, object] = {
    site_helpers.call_global_random: np.random.mtrand._rand,
    site_helpers.call_python_random: random._inst,
}


def native_draw(site: SiteInfo) -> entry.NativeCall | None:
    match site.template, site.guards:
        case Apply(function, [Constant(str(method)), *args], keywords), [guards.Read(_, leaf, 0)] if (
            method in DISTRIBUTIONS
        ):
            generator = _GLOBAL_GENERATORS.get(function)
            is_global = generator is not None
            if leaf not in _REALS + _INTEGERS or not (is_global or _is_method_of_payload(site)):
                return None
            given = _bind(DISTRIBUTIONS[method].parameters, args if is_global else args[1:], keywords)
            found = [_argument(parameter, template, site.leaves) for parameter, template in given or ()]
            arguments = [argument for argument in found if argument is not None]
            if given is not None and len(arguments) == len(given) and (code := sampler(method)):
                return entry.NativeCall(code, bytes(Draw.of(generator, arguments)))
    return None


def _is_method_of_payload(site: SiteInfo) -> bool:
    match site.template:
        case Apply(site_helpers.call_method, [_, Payload(0), *_]):
            return site.leaves[0] == abi.Object()
    return False


def _bind(
    parameters: Sequence[Parameter], args: Sequence[Template], keywords: Mapping[str, Template]
) -> list[tuple[Parameter, Template]] | None:
    if (given := by_name([parameter.name for parameter in parameters], args, keywords)) is None:
        return None
    if given.keys() == {"low"} and parameters[0].is_integer:
        given = {"low": Constant(0), "high": given["low"]}  # as for `range`
    return [(parameter, given.get(parameter.name, Constant(parameter.default))) for parameter in parameters]


def _argument(parameter: Parameter, given: Template, leaves: Sequence[abi.Leaf]) -> Argument | None:
    argument = None
    match given:
        case Payload(position) if leaves[position] in _REALS + _INTEGERS:
            argument = Argument(sum(leaf.words for leaf in leaves[:position]), 0, leaves[position] in _INTEGERS)
        case Constant(value) if type(value) in (float, np.float64):
            argument = Argument.of(float(value))
        case Constant(value) if type(value) in (int, np.int64) and abs(int(value)) < 2**63:
            argument = Argument.of(int(value))
    return None if argument is None or (parameter.is_integer and not argument.is_integer) else argument
