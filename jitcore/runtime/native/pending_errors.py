"""The errors of NumPy's own routines, as when they run out of memory. An inner loop leaves an exception pending."""

from __future__ import annotations

from jitcore.runtime.native import context
from jitcore.runtime.native.state import Context, ErrorKind
from jitcore.runtime.platform import cpython_api as py
from jitcore.toolchain.builder import Function, Val
from jitcore.toolchain.routines import Ref, extern, load_word, return_if, routine, symbol
from jitcore.toolchain.types import I32, I64, PTR, VOID

_WORD = "jc_exception_word"
_PyErr_SetObject = extern("PyErr_SetObject", VOID, PTR, PTR)
_PyObject_CallNoArgs = extern("PyObject_CallNoArgs", PTR, PTR)


@routine(I64, PTR)
def find_exception_word(fn: Function, thread_state: Val) -> None:
    """The first word of the thread's state that an exception fills: with its class before 3.12, and then with itself.

    Zero, which is never that word, stands for a failure.
    """
    cls, word = symbol(fn, "PyExc_Exception").load(PTR), fn.variable(fn.const(I64, 0))
    marker = _PyObject_CallNoArgs(fn, cls)
    with fn.when(marker.ne(0)):
        _PyErr_SetObject(fn, cls, marker)
        with fn.loop() as continue_if:
            held = load_word(thread_state, word.get(), PTR)
            continue_if(held.ne(cls) & held.ne(marker))
            word.set(word.get() + 1)
    py.PyErr_Clear(fn)
    py.decref(fn, marker)
    fn.ret(word.get())


@routine(I32, Context, I64, export=True)
def jc_out_of_memory(fn: Function, ctx: Ref, size: Val) -> None:
    word = fn.stack("i64")
    word.store(size)
    context.record_error(fn, ctx, ErrorKind.NO_MEMORY, context.NO_SITE, word, 1)
    fn.ret(1)


@routine(I32, Context, export=True)
def jc_check_error(fn: Function, ctx: Ref) -> None:
    """Waiting for the GIL can take milliseconds, so without it the thread's own state is read directly."""
    fn.module.globals[_WORD] = f"@{_WORD} = internal global i64 0"
    word, thread_state = fn.symbol(_WORD), ctx["thread_state"]
    with fn.when(thread_state.ne(0) & word.load(I64).ne(0)):
        return_if(load_word(thread_state, word.load(I64)).eq(0), 0)
    context.take_gil(fn, ctx)
    with fn.when(py.PyErr_Occurred(fn).ne(0), rarely=True):
        fn.ret(context.record_exception(fn, ctx, context.NO_SITE, 0))
    with fn.when(thread_state.ne(0)):
        word.store(find_exception_word(fn, thread_state))
        context.release_gil(fn, ctx)
    fn.ret(0)
