"""Calls in both directions: from Python into a variant, and from its code back to Python at a site."""

from __future__ import annotations

from jitcore.runtime.calling.abi import WORD_BYTES
from jitcore.runtime.native import context
from jitcore.runtime.native.boxing import box
from jitcore.runtime.native.guard_vm import close_frame, open_frame, run_guards
from jitcore.runtime.native.state import NO_DATA, Context, ErrorKind, Owner, Slot, process_state
from jitcore.runtime.native.variant_records import LeafRecord, SiteRecord, Tally, VariantRecord, Verdict
from jitcore.runtime.platform import cpython_api as py
from jitcore.runtime.platform import systems
from jitcore.runtime.platform.cpython_layout import PY_EQ, PyBytes, PyList, PyTuple
from jitcore.toolchain.builder import Function, Val
from jitcore.toolchain.routines import Ref, load_word, minimum, return_if, routine, stack_bytes, store_word
from jitcore.toolchain.types import BOOL, I32, I64, PTR, VOID

_MISSED = 1  # neither an object nor null

# From native code to Python


def _site(ctx: Ref, index: Val) -> Ref:
    return Ref(SiteRecord, ctx["sites"]).nth(index)


@routine(PTR, Context, I64, PTR)
def run_handler(fn: Function, ctx: Ref, index: Val, payload: Val) -> None:
    context.take_gil(fn, ctx)
    site = _site(ctx, index)
    leaves, count = Ref(LeafRecord, site["leaves"]), site["leaf_count"]
    with fn.when(site["as_tuple"].eq(0)):
        with fn.when(count.ne(0)):
            fn.ret(box(fn, payload, leaves))
        fn.ret(py.new_reference(py.none(fn)))
    values = py.PyTuple_New(fn, count)
    return_if(values.eq(0), 0)
    with fn.count(0, count) as i:
        leaf = leaves.nth(i)
        value = box(fn, payload, leaf)
        with fn.when(value.eq(0), rarely=True):
            py.decref(fn, values)
            fn.ret(0)
        store_word(py.tuple_items(values), leaf["position"], value)
    return_if(site["handler"].eq(0), values)
    result = py.PyObject_Call(fn, site["handler"], values, 0)
    py.decref(fn, values)
    fn.ret(result)


@routine(I32, Context, SiteRecord, PTR)
def promote_owners(fn: Function, ctx: Ref, site: Ref, words: Val) -> None:
    """Replace the slots in a result's words, which end with the guards' frame, by owners of the context."""
    with fn.count(0, site["owner_count"]) as i:
        word = words.at(load_word(site["owner_words"], i), I64)
        owner = Ref(Owner, context.new_owner(fn, ctx, 0))
        return_if(owner.eq(0), 1)
        owner["size"], owner["object"] = NO_DATA, py.new_reference(Ref(Slot, word.load(PTR))["object"])
        word.store(owner)
    fn.ret(0)


@routine(I32, Context, I64, PTR, PTR, export=True)
def jc_call(fn: Function, ctx: Ref, index: Val, payload: Val, result_words: Val) -> None:
    site, arguments = _site(ctx, index), fn.stack("ptr")
    arguments.store(fn.const(PTR, 0))
    with fn.when(site["native"].ne(0)):
        outcome = fn.call(site["native"], I64, ctx, site["native_data"], payload, result_words, arguments)
        return_if(outcome.eq(Verdict.ACCEPTED) & arguments.load(PTR).eq(0), 0)
        with fn.when(outcome.ne(Verdict.ACCEPTED)):
            py.decref(fn, arguments.load(PTR))
            arguments.store(fn.const(PTR, 0))
        with fn.when(outcome.eq(Verdict.INTERRUPTED)):
            fn.ret(context.record_exception(fn, ctx, index, 0))
    with fn.when(arguments.load(PTR).eq(0)):
        arguments.store(run_handler(fn, ctx, index, payload))
        ctx["time"] = systems.HOST.nanoseconds(fn)
    result = arguments.load(PTR)
    with fn.when(result.eq(0)):
        fn.ret(context.record_exception(fn, ctx, index, 0))
    frame = open_frame(fn, site["slot_count"])
    verdict = run_guards(fn, site["guards"], arguments, frame, result_words)
    status = fn.variable(fn.const(I32, 0))

    def refuse() -> None:
        exception = fn.variable(fn.const(PTR, 0))
        with fn.when(verdict.eq(Verdict.REJECTED)):
            exception.set(py.PyObject_CallOneArg(fn, process_state(fn)["unexpected_result"], result))
        status.set(context.record_exception(fn, ctx, index, exception.get()))

    fn.either(verdict.eq(Verdict.ACCEPTED), lambda: status.set(promote_owners(fn, ctx, site, result_words)), refuse)
    close_frame(fn, frame)
    py.decref(fn, result)
    fn.ret(status.get())


@routine(I32, Context, I64, PTR, export=True)
def jc_return(fn: Function, ctx: Ref, index: Val, payload: Val) -> None:
    result = run_handler(fn, ctx, index, payload)
    with fn.when(result.eq(0), rarely=True):
        fn.ret(context.record_exception(fn, ctx, index, 0))
    with fn.when(ctx["result"].ne(0), rarely=True):
        py.decref(fn, ctx["result"])
    ctx["result"] = result
    fn.ret(0)


# From Python to native code


@routine(PTR, Context)
def pending_exception(fn: Function, ctx: Ref) -> None:
    error = ctx.part("error")
    words = error.address("words")
    return_if(error["kind"].eq(ErrorKind.EXCEPTION), words.load(PTR))
    with fn.when(error["kind"].eq(ErrorKind.FAILED_CHECK)):
        fn.ret(context.or_raised(fn, run_handler(fn, ctx, error["site"], words)))
    size, exception = py.PyLong_FromLongLong(fn, words.load(I64)), fn.variable(fn.const(PTR, 0))
    with fn.when(size.ne(0)):
        exception.set(py.PyObject_CallOneArg(fn, process_state(fn)["memory_error"], size))
        py.decref(fn, size)
    fn.ret(context.or_raised(fn, exception.get()))


@routine(PTR, VariantRecord, Context, PTR, PTR)
def recover(fn: Function, variant: Ref, ctx: Ref, args: Val, keywords: Val) -> None:
    """Call the variant's `recover` directly, so that no frame of ours shows in the traceback."""
    py.decref(fn, ctx["result"])
    exception, result = pending_exception(fn, ctx), fn.variable(fn.const(PTR, 0))
    packed = py.PyObject_Vectorcall(fn, process_state(fn)["pack_arguments"], args, variant["positional"], keywords)
    site = py.PyLong_FromLongLong(fn, ctx.part("error")["site"])
    with fn.when(packed.ne(0) & site.ne(0)):
        values = [site, exception, *(load_word(py.tuple_items(packed), i, PTR) for i in range(2))]
        vector = fn.stack(f"[{len(values)} x ptr]")
        for i, value in enumerate(values):
            store_word(vector, i, value)
        result.set(py.PyObject_Vectorcall(fn, variant["recover"], vector, len(values), 0))
    for obj in (site, packed, exception):
        py.decref(fn, obj)
    fn.ret(result.get())


@routine(BOOL, VariantRecord, PTR)
def keywords_match(fn: Function, variant: Ref, keywords: Val) -> None:
    wanted = Ref(PyTuple, variant["keywords"])
    return_if(keywords.eq(0), wanted["size"].eq(0))
    answer = py.PyObject_RichCompareBool(fn, keywords, wanted, PY_EQ)
    with fn.when(answer < 0, rarely=True):
        py.PyErr_Clear(fn)
    fn.ret(answer > 0)


@routine(PTR, VariantRecord, PTR, PTR)
def attempt(fn: Function, variant: Ref, args: Val, keywords: Val) -> None:
    """Run a variant if its guards hold."""
    tally = Ref(Tally, variant["tally"])
    return_if(tally["served"] >= tally["limit"], _MISSED)
    return_if(~keywords_match(fn, variant, keywords), _MISSED)
    frame, words = open_frame(fn, variant["slot_count"]), stack_bytes(variant["word_count"] * WORD_BYTES)
    verdict = run_guards(fn, variant["guards"], args, frame, words)
    tally["served"] = tally["served"] + verdict.eq(Verdict.ACCEPTED).to(I64)
    with fn.when(verdict.ne(Verdict.ACCEPTED) | variant["python"].ne(0)):
        close_frame(fn, frame)
        return_if(verdict.eq(Verdict.REJECTED), _MISSED)
        return_if(verdict.eq(Verdict.INTERRUPTED), 0)
        fn.ret(py.PyObject_Vectorcall(fn, variant["python"], args, variant["positional"], keywords))

    ctx = context.open_context(fn)
    ctx["sites"] = variant["sites"]
    fn.call(variant["code"], VOID, ctx, words)
    context.take_gil(fn, ctx)
    context.close_context(fn, ctx)
    close_frame(fn, frame)
    with fn.when(context.has_error(ctx), rarely=True):
        fn.ret(recover(fn, variant, ctx, args, keywords))
    with fn.when(tally["is_watched"].ne(0), rarely=True):
        answer = py.PyObject_Vectorcall(fn, variant["watcher"], args, variant["positional"], keywords)
        with fn.when(answer.eq(0)):
            py.decref(fn, ctx["result"])
            fn.ret(0)
        py.decref(fn, answer)
    return_if(ctx["result"].ne(0), ctx["result"])
    fn.ret(py.new_reference(py.none(fn)))


@routine(PTR, PTR, PTR, I64, PTR, export=True)
def jc_entry(fn: Function, bound: Val, args: Val, positional: Val, keywords: Val) -> None:
    """The builtin behind `Entry.call`, bound to the pair of a list of `PackedVariant`s and the `miss` callable.

    Guards can let other threads change the list. Going down from its end, an append goes unnoticed and a removal
    at worst repeats a variant, so none that stays is skipped.
    """
    variants = Ref(PyList, load_word(py.tuple_items(bound), 0, PTR))
    remaining = fn.variable(variants["size"])
    with fn.loop() as continue_if:
        index = minimum(remaining.get(), variants["size"]) - 1
        continue_if(index >= 0)
        remaining.set(index)
        packed, result = py.list_item(variants, index), fn.variable(fn.const(PTR, _MISSED))
        with fn.when(packed.ne(0)):
            variant = Ref(VariantRecord, Ref(PyBytes, py.tuple_items(packed).load(PTR)).address("data"))
            with fn.when(variant["positional"].eq(positional)):
                py.incref(fn, packed)
                result.set(attempt(fn, variant, args, keywords))
                py.decref(fn, packed)
            py.let_go(packed)
        return_if(result.get().ne(_MISSED), result.get())
    fn.ret(py.PyObject_Vectorcall(fn, load_word(py.tuple_items(bound), 1, PTR), args, positional, keywords))
