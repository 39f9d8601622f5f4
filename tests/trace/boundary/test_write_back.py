"""The caller's lists, dicts and objects get the writes that Python makes, and no others."""

import concurrent.futures
import random
import types

import numpy as np
import pytest

import jitcore
from jitcore.runtime.calling import bulk
from tests.support.interpreted import interpreted
from tests.support.python_calls import calls_of

EARLY, LATE = 0, 0


def strict(fn):
    return jitcore.jit(fn, strict=True)


def run_with_intruder(fn, args, intrude, monkeypatch):
    """`intrude` runs in the middle of the call, as another thread might: at the call that each program makes."""
    monkeypatch.setattr(random._inst, "seed", lambda *_: intrude())
    return interpreted(fn)(*args)


reseed = random.seed


def edits_a_list(xs, k):
    for i in range(k, k + 1):
        xs[i] = xs[0] + 1
    xs.append(xs[i])
    reseed(0)


@pytest.mark.parametrize("n", [4, 40])
def test_a_list_keeps_what_others_write_to_it(n, monkeypatch):
    xs = [float(i) for i in range(n)]

    def intrude():
        xs[2] = "theirs"
        xs.append("also theirs")

    run_with_intruder(edits_a_list, (xs, 1), intrude, monkeypatch)
    assert xs == [0.0, 1.0, "theirs", *range(3, n), "also theirs", 1.0]


def edits_entries(table, obj):
    global EARLY
    EARLY = obj.a = table["a"] = table["a"] + obj.a + LATE + obj.b + table["b"]
    del table["gone"]
    table["new"] = len(table)
    reseed(0)


def test_dicts_objects_and_globals_keep_what_others_write_to_them(monkeypatch):
    table, obj = {"a": 1, "gone": 0, "b": 2}, types.SimpleNamespace(a=3, b=4)
    monkeypatch.setitem(globals(), "EARLY", 0)

    def intrude():
        table["b"] = table["theirs"] = obj.b = -1
        monkeypatch.setitem(globals(), "LATE", -1)

    run_with_intruder(edits_entries, (table, obj), intrude, monkeypatch)
    assert (table, vars(obj)) == ({"a": 10, "b": -1, "theirs": -1, "new": 2}, {"a": 10, "b": -1})
    assert (EARLY, LATE) == (10, -1)


def test_threads_write_their_own_slots():
    def work(results, named, k, x):
        results[k] = named["sum"] = float(np.sin(x).sum())

    compiled, results, named = strict(work), [None] * 8, {"other": object()}
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda k: compiled(results, named, k, np.full(200_000, k + 1.0)), range(8)))
    assert results == pytest.approx([200_000 * np.sin(k + 1) for k in range(8)])
    assert compiled.compilations <= 2  # before and after the key exists


def shuffles(xs, k):
    xs.pop(k)
    xs.insert(k + 1, xs[0])
    xs[-2] = xs[1]
    del xs[1:2]
    xs[k : k + 1] = [xs[2], xs[2]]
    xs.reverse()
    xs += xs[:1]


def takes_turns(xs, k):
    for _ in range(k + 5):
        xs.append(xs.pop(0))


@pytest.mark.parametrize("fn", [shuffles, takes_turns])
@pytest.mark.parametrize("items", [[i / 2 for i in range(n)] for n in (9, 30)] + [[(i, i / 2) for i in range(70)]])
def test_items_that_only_move_keep_their_identity(fn, items):
    expected, got, marks = list(items), list(items), list(range(len(items)))
    fn(expected, 2)
    interpreted(fn)(got, 2)
    fn(marks, 2)
    assert got == expected
    copied = marks[-7:] if fn is takes_turns else [k for k in marks if marks.count(k) > 1 or k == 0]
    assert all(got[i] is items[k] for i, k in enumerate(marks) if k not in copied and k > 2)


def reorders(table, n):
    table["b"] = table.pop("b") + 1
    table["z"] = 0
    table["a"] = table.pop("a")
    table.setdefault("y", n)
    table.update(c=5, x=6)
    return list(table.items())


def test_keys_come_in_the_order_that_python_gives():
    expected, got = ({"a": 1, "b": 2, "c": 3} for _ in range(2))
    assert strict(reorders)(got, 4) == reorders(expected, 4)
    assert list(got.items()) == list(expected.items())


def test_only_the_keys_that_are_used_matter():
    compiled = strict(lambda table: table["a"] + table.get("b", 1) + ("c" in table))
    assert [compiled({"a": 1} | dict.fromkeys(range(n))) for n in (0, 3, 5000)] == [2] * 3
    assert compiled.compilations == 1
    assert compiled({"a": 1, "b": 5, "c": None}) == 7


class Config:
    def __init__(self, values):
        self.__dict__ = values


def halves(config, values, twin):
    values["rate"] /= 2
    twin.steps = config.rate
    return config.rate, getattr(config, "steps", None), sorted(values)


def test_a_dict_that_is_also_an_objects_dict():
    def arguments(shared):
        a, b, c = ({"rate": 1.0} for _ in range(3))
        return Config(a), a if shared & 1 else b, Config(a if shared & 2 else c)

    compiled = strict(halves)
    for shared in (0, 3, 1, 2):
        got, expected = arguments(shared), arguments(shared)
        assert compiled(*got) == halves(*expected)
        assert (vars(got[0]), got[1], vars(got[2])) == (vars(expected[0]), expected[1], vars(expected[2]))


def test_globals_that_are_also_passed_as_a_dict(monkeypatch):
    def fn(namespace):
        namespace["LATE"] = 5
        return LATE

    monkeypatch.setitem(globals(), "LATE", 0)
    assert interpreted(fn)(globals()) == 5


def test_a_history_is_neither_copied_nor_compiled_for_each_length():
    def step(history, x):
        before = history[-1] if history else 0.0
        history.append(before + x)
        return len(history), history[-1], history[0] if len(history) > 99 else None

    compiled, got, expected = strict(step), [0.5], [0.5]
    assert [compiled(got, 1.5) for _ in range(200)] == [step(expected, 1.5) for _ in range(200)]
    assert got == expected
    assert compiled.compilations == 1
    assert bulk.numbers.__name__ not in calls_of(compiled, got, 1.0)


def test_a_long_list_may_mix_numbers():
    def total(xs):
        result = 0
        for x in xs:
            result += x
        xs[5] = result
        return result

    compiled = strict(total)
    for items in ([1] * 2000, [1] * 1500 + [0.5, True], [1.5] * 20, [1.5] * 19 + [2]):
        got, expected = list(items), list(items)
        assert (repr(compiled(got)), repr(got)) == (repr(total(expected)), repr(expected))


def test_looking_at_an_empty_slot_runs_no_hook():
    asked = []

    class Lazy:
        __slots__ = ("value",)

        def __getattr__(self, name):
            asked.append(name)

    def fill(lazy):
        lazy.value = 1

    with pytest.raises(jitcore.CompileError, match="no value yet"):
        strict(fill)(Lazy())
    assert "value" not in asked


def test_a_long_dict_of_a_subclass_is_traced_in_finite_time():
    class Table(dict):
        pass

    assert interpreted(lambda table: sum(table.values()))(Table.fromkeys(range(20), 1)) == 20


def adds_early_on_one_path(x, n):
    if n > 1:
        x.b, x.a = 1, 2
    x.a, x.b = 3, 4
    return x


def adds_in_turn(x, n):
    for i in range(n):
        if i % 2 == n % 2:
            x.a = i
        else:
            x.b = i
    return x


def adds_to_its_own(x, n):
    own = types.SimpleNamespace()
    if n > 1:
        own.b = 1
    own.a, own.b = 2, 3
    return own


@pytest.mark.filterwarnings("ignore::jitcore.FallbackWarning")
@pytest.mark.parametrize("fn", [adds_early_on_one_path, adds_in_turn, adds_to_its_own])
def test_new_attributes_come_in_the_order_of_the_path_taken(fn):
    compiled = jitcore.jit(fn, strict=fn is not adds_to_its_own)
    for n in (30, 0, 31):
        got, expected = (function(types.SimpleNamespace(), n) for function in (compiled, fn))
        assert list(vars(got).items()) == list(vars(expected).items())
