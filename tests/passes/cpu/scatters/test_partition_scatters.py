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
    "the way to the row reads the table": {"before": "%seen: f64 = load %given, %row, 0"},
    "the caller sees writes before an error": {"before": CHECK},
    "it may raise after an update": {"after": CHECK, "table": "%own"},
    "the rows differ in length": {"before": "%width: i64 = bitwise_and %i, 3", "width": "%width"},
}


@pytest.mark.parametrize("reason", KEPT)
def test_the_loop_stays_serial(reason):
    check_pass(partition_scatters, given=function(**KEPT[reason]), thread_threshold=1, rounds=1)


def test_narrow_rows_would_not_repay_the_sorting():
    check_pass(partition_scatters, given=function(), rounds=1)
