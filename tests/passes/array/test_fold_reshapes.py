import pytest

from jitcore.passes.array.fold_reshapes import fold_reshapes
from tests.passes.checking import check_pass, find, run_pass

READERS = {
    "map": "%r: i64[LENGTH] = map |%k: i64| { %y: i64 = load %flat, AT\nyield %y }\nreturn %r",
    "reduction": '%r: i64 = forall 0, LENGTH <combine=["add"]> |%k: i64| { %y: i64 = load %flat, AT\nyield %y }\n'
    "return %r",
    "assignment": "assign %out, LENGTH <distinct=true> |%k: i64| { %y: i64 = load %flat, AT\nyield %y, %k }",
}
SOURCE = "%m: i64[2, %n] = map |%i: i64, %j: i64| { %e: i64 = load %x, %j, %i\nyield %e }"
RESHAPE = f"{SOURCE}\n%flat: i64[2*%n] = reinterpret %m"
EITHER = f"""
    %s: i64, %flat: i64[2*%n] strides[%s] = if %c <copies=true> {{
      {RESHAPE.replace("%flat", "%copy").replace("%j, %i", "%j, 0")}
      yield 1, %copy
    }} {{
      {
    RESHAPE.replace("%flat", "%same")
    .replace("%m", "%w")
    .replace("%j, %i", "%j, 0")
    .replace("%e", "%f")
    .replace("%i", "%a")
    .replace("%j", "%b")
}
      yield 1, %same
    }}"""


def function(reader="map", length="2*%n", at="%k", source=RESHAPE, between="", width="%n"):
    body = f"{source}\n{between}\n{READERS[reader]}".replace("LENGTH", length).replace("AT", at)
    body = body.replace("2*%n", "2*%n" if width == "%n" else str(2 * int(width))).replace("%n", width)
    return f'func "f"(%n: i64 in [0, 5], %x: i64[16, 2], %out: i64[32], %c: bool) {{\n{body}\n}}'


def reshaped_loads(function):
    return [op for op in find(function, "load") if op.operands[0].owner and op.operands[0].owner.kind.name != "map"]


@pytest.mark.parametrize("width", ["%n", "16"])
@pytest.mark.parametrize("reader", READERS)
def test_a_reader_is_cut_at_the_axes_of_the_map(reader, width):
    assert not reshaped_loads(run_pass(fold_reshapes, function(reader, width=width), rounds=3))


KEPT = {
    "the reader is shifted": {"length": "31", "at": "%k + 1", "width": "16"},
    "the rows are short": {"width": "5"},
    "the map is written to": {"between": "store 7, %m, 1, 0", "width": "16"},
    "the elements are of another type": {
        "source": f"{SOURCE}\n%bits: u64[2*%n] = reinterpret %m\n%flat: i64[2*%n] = reinterpret %bits"
    },
}


@pytest.mark.parametrize("reason", KEPT)
def test_the_reshape_stays(reason):
    check_pass(fold_reshapes, given=function(**KEPT[reason]), rounds=2)


def test_an_index_that_would_run_past_its_axis_keeps_the_reshape():
    given = function(length="16", at="%k + 8", width="16")
    assert reshaped_loads(run_pass(fold_reshapes, given, rounds=2))


def test_a_copy_that_can_be_fused_away_is_always_taken():
    result = run_pass(fold_reshapes, function(source=EITHER))
    assert not find(result, "if") and not reshaped_loads(result)


UNDECIDED = {
    "the copy would be stored": {"length": "2*%n - 1", "at": "%k + 1", "reader": "reduction"},
    "a view would see a write": {"between": "store 7, %x, 0, 0"},
    "the stride is looked at": {"between": "store %s, %out, 0"},
}


@pytest.mark.parametrize("reason", UNDECIDED)
def test_the_choice_stays_with_run_time(reason):
    assert find(run_pass(fold_reshapes, function(source=EITHER, **UNDECIDED[reason]), rounds=3), "if")
