import pytest

from jitcore.passes.cpu.scatters.partition_scatters import partition_scatters
from tests.passes.checking import check_pass, find, run_pass


def function(update="add", before="", inside="", after="", table="%given", width="3", loops=("1, %n",)):
    opening = "".join(f"for {bounds} |%{name}: i64| {{\n" for name, bounds in zip("ik", loops, strict=False))
    return f"""
    func "f"(%n: i64 in [-1, 12], %keys: i64[12], %x: f64[12, 3], %given: f64[32, 3], %out: f64[12]) {{
      %own: f64[32, 3] = alloc
      forall 0, 32 |%p: i64| {{ forall 0, 3 |%q: i64| {{ store f64(0.0), %own, %p, %q }} }}
      {opening}
        %key: i64 = load %keys, %i
        %spread: i64 = multiply %key, 9
        %row: i64 = bitwise_and %spread, 31
        {before}
        forall 0, {width} |%j: i64| {{
          %item: f64 = load %x, %i, %j
          %old: f64 = load {table}, %row, %j
          %new: f64 = {update} %old, %item
          store %new, {table}, %row, %j
          {inside}
        }}
        {after}
      {"}" * len(loops)}
      return %own
    }}"""


CHECK = '%ok: bool = less %i, 10\ncheck %ok <error="IndexError">'
SHARED = {
    "sums of floats": {},
    "an update whose order matters": {"update": "copysign"},
    "nested loops": {"loops": ("1, %n", "2, %n - 7")},
    "a store of its own": {"after": "%seen: f64 = load %given, %row, 0\nstore %seen, %out, %i"},
    "a check, with a private table": {"before": CHECK, "table": "%own"},
}


@pytest.mark.parametrize("case", SHARED)
def test_each_row_gets_its_updates_in_order(case):
    result = run_pass(partition_scatters, function(**SHARED[case]), thread_threshold=1, rounds=4)
    assert sum(bool(find(loop, "for")) for loop in find(result, "forall")) == 1


KEPT = {
    "another row is read": {"after": "%seen: f64 = load %given, 0, 0\nstore %seen, %out, %i"},
    "another array is shared": {"after": "store f64(1.0), %out, 0"},
    "a check reads the table": {
        "before": '%seen: f64 = load %own, %row, 0\n%ok: bool = isfinite %seen\ncheck %ok <error="ValueError">',
        "table": "%own",
    },
    "the caller sees writes before an error": {"before": CHECK},
    "it may raise after an update": {"after": CHECK, "table": "%own"},
    "the rows differ in length": {"before": "%width: i64 = bitwise_and %i, 3", "width": "%width"},
}


@pytest.mark.parametrize("reason", KEPT)
def test_the_loop_stays_serial(reason):
    check_pass(partition_scatters, given=function(**KEPT[reason]), thread_threshold=1, rounds=1)


def test_a_small_table_would_not_repay_the_inspector():
    check_pass(partition_scatters, given=function(), rounds=1)


def numbers(key="%key: i64 = load %keys, %i", index="%row + 1", after=""):
    return f"""
    func "f"(%n: i64 in [0, 12], %keys: i64[12], %x: f64[12], %table: f64[9], %counts: i8[9], %out: f64[12]) {{
      for 0, %n |%i: i64| {{
        %item: f64 = load %x, %i
        {key}
        %row: i64 = bitwise_and %key, 7
        %old: f64 = load %table, {index}
        %new: f64 = add %old, %item
        store %new, %table, %row + 1
        {after}
      }}
    }}"""


COUNT = "store i8(1), %counts, %row + 1"


def binned(function):
    return f'%y: f64 = {function} %item\n%is_high: bool = greater %y, f64(0.5)\n%key: i64 = cast %is_high <to="int64">'


@pytest.mark.parametrize(
    "case",
    [{}, {"key": binned("sqrt")}, {"after": COUNT}],
    ids=["one table", "a computed key", "two tables"],
)
def test_each_number_gets_its_updates_in_order(case):
    assert find(run_pass(partition_scatters, numbers(**case), thread_threshold=1, rounds=3), "set_positions")


@pytest.mark.parametrize(
    ("case", "fastmath"),
    [
        ({"index": "%row"}, False),
        ({"after": "store i8(1), %counts, %row"}, False),
        ({"key": '%count: i8 = load %counts, 1\n%key: i64 = cast %count <to="int64">', "after": COUNT}, False),
        ({"key": binned("scalar_exp")}, False),
        ({"key": binned("sqrt")}, True),
    ],
    ids=[
        "a neighbour is read",
        "two keys",
        "the key is written",
        "vectors would round the key otherwise",
        "so might fastmath",
    ],
)
def test_updates_of_numbers_stay_serial(case, fastmath):
    check_pass(partition_scatters, given=numbers(**case), thread_threshold=1, fastmath=fastmath, rounds=1)


@pytest.mark.parametrize(("after", "is_shared"), [("", True), ("store %old, %out, %i", False)])
def test_owners_of_short_rows_would_fight_over_the_lines_of_another_array(after, is_shared):
    large = numbers(after=after).replace("12", "1000000").replace("[9]", "[1000000]")
    assert bool(find(run_pass(partition_scatters, large, rounds=0), "set_positions")) == is_shared
