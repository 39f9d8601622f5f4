"""Steps are tested as passes are: text in, text out, and both programs are run."""

import dataclasses
import re

import pytest

from jitcore import CompileError
from jitcore.ir.text.parser import parse_function
from jitcore.passes.options import Options
from jitcore.passes.schedule.apply import apply_steps
from jitcore.passes.schedule.names import kernels_in, name_loops
from jitcore.passes.simplify.dce import dce
from jitcore.passes.verbs import VERBS, parse_schedule
from tests.passes.checking import on_kernels


def steps(text):
    """A pass that gives the steps to the last nest of a function. The nests before it are `a`, `b`..."""

    def run(function, options):
        kernels = list(kernels_in(function.body))
        for kernel, name in zip(kernels, [*"abc"[: len(kernels) - 1], "last"], strict=True):
            kernel.attrs["name"] = name
        options = dataclasses.replace(options, schedule=parse_schedule(f"last: {text}"))
        given = dict(options.schedule.kernels)
        return dce(apply_steps(name_loops(function, options), options, given, VERBS), options)

    return on_kernels(run)


def assert_refused(text, given, reason):
    """That the last of the steps is refused, for the reason."""
    last = text.rpartition(";")[2].strip()
    with pytest.raises(CompileError, match=f"cannot apply `{last}`, on line 1 .*{re.escape(reason)}"):
        steps(text)(parse_function(given), Options())
