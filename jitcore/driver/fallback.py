"""What becomes of the calls that cannot be compiled."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jitcore import errors
from jitcore.ir.location import Origin
from jitcore.runtime.calling.frame_cells import Stack
from jitcore.runtime.calling.guards import Argument, Guard, Read, TypeIs
from jitcore.trace.core.signals import NoDerivative, Unsupported
from jitcore.trace.source import continuations
from jitcore.utils.source_files import is_own, library_of

_IF_STRICT = "without strict=True, Python runs this statement and the others are compiled"
_IN_A_LOOP = "move it out of the loop, or under a condition that is seldom true"
_IF_LOST = "keep the heavy work on NumPy arrays and numbers, or remove jit; `explain` lists all that is left to Python"


class Declined(Exception):
    """The call gets no program of its own. Nor does any call that passes `guards`."""

    def __init__(self, message: str, origin: Origin | None = None, guards: tuple[Guard, ...] = ()) -> None:
        self.message, self.origin, self.guards = message, origin, guards
        self.reason: Unsupported | None = None

    @classmethod
    def because(cls, reason: Unsupported, guards: tuple[Guard, ...] = ()) -> Declined:
        what, fix = in_users_words(reason)
        need = what if isinstance(reason, NoDerivative) else f"Python for {what}"
        declined = cls(errors.describe(f"it needs {need}", reason.origin, fix), reason.origin, guards)
        declined.reason = reason
        return declined

    @classmethod
    def by_our_bug(cls, error: Exception, guards: tuple[Guard, ...] = ()) -> Declined:
        what = f"the compiler failed with {type(error).__name__}: {str(error)[:200]}. This is a bug in jitcore"
        return cls(errors.describe(what, None, "please report it; strict=True shows the whole traceback"), None, guards)


def is_about_a_type(guard: Guard) -> bool:
    return isinstance(guard, TypeIs | Read) and isinstance(guard.path, Argument)


def in_users_words(reason: Unsupported) -> tuple[str, str]:
    """The cause and the advice. The user cannot mend a library's code, and may not know that it is called."""
    files = [frame.file for frame in reason.origin.stack()] if reason.origin else []
    libraries = [library_of(file) for file in itertools.takewhile(lambda x: not is_own(x, files[0]), reversed(files))]
    if not libraries:
        return reason.what, reason.fix or reason.last_resort
    return f"a call into {libraries[-1]}, which leads to {reason.what}", reason.last_resort


class Warner:
    """Tells the user, once for each reason, that a function is not compiled. Under `strict` that is an error."""

    def __init__(self, function: Callable[..., Any], strict: bool) -> None:
        self.name = getattr(function, "__qualname__", None) or type(function).__name__
        self._code, self._strict = getattr(function, "__code__", None), strict
        self._said: set[str] = set()

    def cannot_compile(self, message: str) -> errors.CompileError:
        return errors.CompileError(f"cannot compile {self.name}: {message}")

    def warn(self, declined: Declined, part: str = "") -> None:
        message, origin, code = declined.message, declined.origin, self._code
        if declined.reason and not in_users_words(declined.reason)[1]:
            message = errors.describe(message, None, _IF_STRICT if self._strict else _IN_A_LOOP if part else _IF_LOST)
        if self._strict:
            raise self.cannot_compile(message) from declined.__cause__
        if message not in self._said:
            file, line = (code.co_filename, code.co_firstlineno) if code else ("", 0)
            if origin:
                _, file, line, *_ = errors.frames_to_show(origin)[0]
            warnings.warn_explicit(
                f"{self.name} runs {part}as plain Python: {message}", errors.FallbackWarning, file, line
            )
            self._said.add(message)


class Fallback:
    """Warns, and gives the calls to `plain`."""

    repeats_errors = False  # whether it also takes a call that has failed before anything could be seen of it

    def __init__(self, plain: Callable[..., Any], warner: Warner) -> None:
        self.plain, self.warner = plain, warner

    def for_kind(self, declined: Declined, args: Sequence[Any], keywords: Mapping[str, Any]) -> Callable[..., Any]:
        """What serves this call and the later ones like it. It may change the guards that say which those are."""
        self.warner.warn(declined)
        return self.plain

    def for_call(self, declined: Declined, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        """Serve this one call."""
        self.warner.warn(declined)
        return self.unaided()(*args, **keywords)

    def unaided(self) -> Callable[..., Any]:
        """What runs a call from its start, where compiled code has been of no use."""
        return self.plain

    def resume(self, stack: Stack, args: Sequence[Any]) -> Any:
        """Finish a call that compiled code began."""
        return continuations.resume(stack)
