"""A JIT compiler for NumPy functions, exactly as they are written."""

from __future__ import annotations

from typing import TYPE_CHECKING

from jitcore.utils.imports import import_or_undo as _import

if TYPE_CHECKING:
    from jitcore.api.gradients import custom_vjp, grad, hessian, jacobian, jvp, stop_gradient, value_and_grad, vjp, vmap
    from jitcore.api.jitted import jit
    from jitcore.api.symbolic import lambdify
    from jitcore.archive.loading import load
    from jitcore.archive.saving import save
    from jitcore.errors import CompileError, FallbackWarning, LoadError
    from jitcore.profiling.profile import profile
    from jitcore.runtime.cuda.device_array import to_device
    from jitcore.runtime.threads import get_num_threads, set_num_threads

__version__ = "0.2.0"
__all__ = [
    "CompileError",
    "FallbackWarning",
    "LoadError",
    "custom_vjp",
    "get_num_threads",
    "grad",
    "hessian",
    "jacobian",
    "jit",
    "jvp",
    "lambdify",
    "load",
    "profile",
    "save",
    "set_num_threads",
    "stop_gradient",
    "to_device",
    "value_and_grad",
    "vjp",
    "vmap",
]

# Each name is imported on first use, so that `import jitcore` loads neither LLVM nor the compiler.
_MODULES = {
    "jit": "api",
    **dict.fromkeys(["grad", "value_and_grad", "jvp", "vjp", "jacobian", "hessian"], "api.gradients"),
    **dict.fromkeys(["vmap", "custom_vjp", "stop_gradient"], "api.gradients"),
    "lambdify": "api.symbolic",
    "save": "archive.saving",
    "load": "archive.loading",
    "profile": "profiling.profile",
    "to_device": "runtime.cuda.device_array",
    "CompileError": "errors",
    "FallbackWarning": "errors",
    "LoadError": "errors",
    "get_num_threads": "runtime.threads",
    "set_num_threads": "runtime.threads",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'jitcore' has no attribute {name!r}")
    value = globals()[name] = getattr(_import(f"jitcore.{_MODULES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
