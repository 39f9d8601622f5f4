import pytest

from jitcore.passes.gpu.restructure import spread_scatters as module
from jitcore.passes.gpu.restructure.spread_scatters import spread_scatters
from tests.passes.checking import check_pass, find, run_pass


@pytest.fixture(autouse=True)
def short_loops_pay(monkeypatch):
    monkeypatch.setattr(module, "SHORT", 8)


def function(body, type="i32", count=12):
    return f"""
    func "f"(%n: i64 in [0, 12], %keys: i64[12], %values: {type}[12], %out: {type}[4]) {{
      for 0, {count} |%i: i64| {{
        %key: i64 = load %keys, %i
        %k: i64 = bitwise_and %key, 3
        %v: {type} = load %values, %i
        {body}
      }}
      return
    }}"""


def update(operation, type="i32", operands="%old, %v"):
    return f"""
        %old: {type} = load %out, %k
        %new: {type} = {operation} {operands}
        store %new, %out, %k"""


def test_the_last_store_wins():
    check_pass(
        spread_scatters,
        given=function("store %v, %out, %k"),
        expect="""
        func "f"(%n: i64 in [0, 12], %keys: i64[12], %values: i32[12], %out: i32[4]) {
          %last: i64[4] = alloc
          forall 0, 12 |%i: i64| {
            %key: i64 = load %keys, %i
            %k: i64 = bitwise_and %key, 3
            %v: i32 = load %values, %i
            store 0, %last, %k
          }
          forall 0, 12 |%i2: i64| {
            %key2: i64 = load %keys, %i2
            %k2: i64 = bitwise_and %key2, 3
            %v2: i32 = load %values, %i2
            atomic %i2, %last, %k2 <combine="maximum">
          }
          forall 0, 12 |%i3: i64| {
            %key3: i64 = load %keys, %i3
            %k3: i64 = bitwise_and %key3, 3
            %v3: i32 = load %values, %i3
            %winner: i64 = load %last, %k3
            %wins: bool = equal %winner, %i3
            if %wins {
              store %v3, %out, %k3
            } {
            }
          }
          return
        }""",
    )


@pytest.mark.parametrize("type", ["i8", "u16", "i32", "u64"])
@pytest.mark.parametrize("operation", ["add", "subtract", "minimum", "maximum", "bitwise_and", "bitwise_xor"])
def test_integer_updates_become_atomics(operation, type):
    assert len(find(run_pass(spread_scatters, function(update(operation, type), type), rounds=2), "atomic")) == 1


def test_the_value_may_be_the_counter():
    assert find(run_pass(spread_scatters, function("store %i, %out, %k", "i64"), rounds=1), "atomic")


def test_float_sums_become_integer_atomics():
    result = run_pass(spread_scatters, function(update("add", "f32"), "f32"), exact=False, rounds=2)
    assert [op.operands[0].scalar.name for op in find(result, "atomic") if op.attrs["combine"] == "add"] == ["i64"] * 2


@pytest.mark.parametrize("operation", ["minimum", "maximum"])
def test_float_extrema_become_integer_atomics(operation):
    (atomic,) = find(run_pass(spread_scatters, function(update(operation, "f32"), "f32"), rounds=2), "atomic")
    assert (atomic.operands[0].scalar.name, atomic.attrs["combine"]) == ("i64", operation)


def test_a_loop_of_unknown_length_stays_serial_when_it_is_short():
    choice = find(run_pass(spread_scatters, function("store %v, %out, %k", count="%n")), "if")[0]
    assert [op.kind.name for op in choice.regions[1].ops] == ["for"]


REFUSED = {
    "short": function("store %v, %out, %k", count=7),
    "not commutative": function(update("subtract", operands="%v, %old")),
    "no such atomic": function(update("multiply")),
    "the old value is used": function(update("add") + "\nstore %old, %values, %i"),
    "updates and stores": function(update("add") + "\nstore %v, %out, 3 - %k"),
    "reads what it writes": function("%other: i32 = load %out, 0\nstore %other, %out, %k"),
    "may raise between visible writes": function(
        '%ok: bool = less %k, 3\ncheck %ok <site=0, error="IndexError">\nstore %v, %out, %k'
    ),
    "one update can undo another": function("""
        %a: i32 = load %out, %k
        %b: i32 = load %out, 0
        %c: i32 = add %a, %v
        %d: i32 = add %b, %v
        store %c, %out, %k
        store %d, %out, 0"""),
    "uncounted addends": function(f"for 0, %n |%j: i64| {{ {update('add', 'f32')}\n}}", "f32"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_it_stays_serial(name):
    check_pass(spread_scatters, given=REFUSED[name], rounds=1)
