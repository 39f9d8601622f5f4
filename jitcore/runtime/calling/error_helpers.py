"""What site templates call to build, catch and filter exceptions and warnings."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from jitcore.runtime.calling import guards
from jitcore.runtime.calling.abi import UnexpectedResult
from jitcore.runtime.calling.sites import NeedsPython, Template

ErrorClasses = tuple[type[BaseException], ...]


def with_cause(error: BaseException, cause: BaseException | None) -> BaseException:
    error.__cause__ = cause
    return error


def with_context(error: BaseException, context: BaseException) -> BaseException:
    if error is not context:
        error.__context__ = context
    return error


def attempt(call: Template, classes: ErrorClasses, *payload: object) -> tuple[bool, Any]:
    """Whether the call succeeded, and its result or its error."""
    try:
        return True, call.build(*payload)
    except (NeedsPython, UnexpectedResult):  # they are about the compiled code, and Python would not have raised them
        raise
    except classes as error:
        return False, error


def as_guessed(call: Template, form: object, *payload: object) -> tuple[bool, Any]:
    """Whether compiled code can take the call's result, and the result. A `form` of None stands for any."""
    try:
        result = call.build(*payload)
    except (NeedsPython, UnexpectedResult):
        return False, None
    return form is None or form_of(result) == form, result


def form_of(result: object) -> tuple[object, ...]:
    """All about a library's result that the code after the call is compiled for: its nesting, dtypes and ranks."""
    if isinstance(result, tuple | list):
        return tuple(map(form_of, result))
    return (result.dtype, result.ndim, guards.is_writeable(result)) if type(result) is np.ndarray else (type(result),)


def is_error_of(error: BaseException, classes: ErrorClasses) -> bool:
    return isinstance(error, classes)


def under_filters(call: Template, filters: Sequence[tuple[Any, ...]], *payload: object) -> Any:
    """The call's result. Each filter is the arguments of `warnings.filterwarnings`."""
    with warnings.catch_warnings():
        for arguments in filters:
            warnings.filterwarnings(*arguments)
        return call.build(*payload)
