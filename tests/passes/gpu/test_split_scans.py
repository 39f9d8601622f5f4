import pytest

from jitcore.passes.gpu.restructure import split_scans as module
from jitcore.passes.gpu.restructure.split_scans import split_scans
from tests.passes.checking import check_pass, find, run_pass


@pytest.fixture(autouse=True)
def short_scans_pay(monkeypatch):
    for name, size in {"SHORT": 8, "_LEAST_CHUNK": 4, "_LONG_ROW": 6}.items():
        monkeypatch.setattr(module, name, size)


def scan(length=12, item="load %a, %i", step="add %s, %x", store="store %t, %out, %i"):
    return f"""
    func "f"(%a: i64[12], %out: i64[12], %n: i64 in [0, 12]) {{
      %r: i64 = for 0, {length}, 0 |%i: i64, %s: i64| {{
        %x: i64 = {item}
        %t: i64 = {step}
        {store}
        yield %t
      }}
      return %r
    }}"""


def test_a_running_total_takes_two_steps():
    expect = """
    func "f"(%a: i64[12], %out: i64[12], %n: i64 in [0, 12]) {
      %totals: i64[3] = alloc
      forall 0, 3 |%c: i64| {
        %sum: i64 = forall 0, 4 <combine=["add"], chunk=true> |%k: i64| {
          %x: i64 = load %a, 4*%c + %k
          yield %x
        }
        store %sum, %totals, %c
      }
      forall 0, 3 |%c: i64| {
        %start: i64 = forall 0, %c <combine=["add"]> |%k: i64| {
          %sum: i64 = load %totals, %k
          yield %sum
        }
        %end: i64 = for 0, 4, %start <scan=true> |%k: i64, %s: i64| {
          %x: i64 = load %a, 4*%c + %k
          %t: i64 = add %s, %x
          store %t, %out, 4*%c + %k
          yield %t
        }
      }
      %r: i64 = forall 0, 3 <combine=["add"]> |%k: i64| {
        %sum: i64 = load %totals, %k
        yield %sum
      }
      return %r
    }"""
    check_pass(split_scans, given=scan(), expect=expect)


def test_a_scan_of_any_length_is_split_only_when_it_is_long():
    (branch,) = find(run_pass(split_scans, scan("%n", step="maximum %s, %x")), "if")
    assert [sum(op.kind.is_loop for op in arm.ops) for arm in branch.regions] == [3, 1]


STAYS_SERIAL = {
    "it is short": {"length": 7},
    "the step is not associative": {"step": "subtract %x, %s"},
    "the item depends on the total": {"item": "square %s"},
    "it reads what other iterations write": {"item": "load %out, 11 - %i"},
    "it stores nothing": {"store": ""},
}


@pytest.mark.parametrize("changes", STAYS_SERIAL.values(), ids=STAYS_SERIAL)
def test_stays_serial_because(changes):
    check_pass(split_scans, given=scan(**changes), rounds=1)


def along_rows(attrs="", length=6, at="%i, %j"):
    return f"""
    func "f"(%a: i64[6, 6]) {{
      forall 0, 6 |%i: i64| {{
        %r: i64 = for 0, {length}, 0 {attrs} |%j: i64, %s: i64| {{
          %x: i64 = load %a, {at}
          %t: i64 = add %s, %x
          store %t, %a, {at}
          yield %t
        }}
      }}
    }}"""


def test_a_warp_shares_only_a_long_scan_along_a_row():
    check_pass(split_scans, given=along_rows(), expect=along_rows("<scan=true>"), rounds=1)
    check_pass(split_scans, given=along_rows(length=5), rounds=1)
    check_pass(split_scans, given=along_rows(at="%j, %i"), rounds=1)


ROWS, COLUMNS = "for 1, 4 |%i: i64|", "forall 0, 3 |%j: i64|"


def down_columns(outer, inner, column="%j"):
    return f"""
    func "f"(%a: i64[4, 3]) {{
      {outer} {{
        {inner} {{
          %x: i64 = load %a, %i - 1, {column}
          store %x, %a, %i, %j
        }}
      }}
    }}"""


def test_each_column_gets_a_thread_unless_columns_meet():
    check_pass(split_scans, given=down_columns(ROWS, COLUMNS), expect=down_columns(COLUMNS, ROWS))
    check_pass(split_scans, given=down_columns(ROWS, COLUMNS, "2 - %j"), rounds=1)


def nonzero(columns):
    return f"""
    func "f"(%mask: bool[2, {columns}]) {{
      %n: i64 in [0, 12] = forall 0, 2 <combine=["add"]> |%i: i64| {{
        %row: i64 = forall 0, {columns} <combine=["add"]> |%j: i64| {{
          %m: bool = load %mask, %i, %j
          %one: i64 = cast %m <to="int64">
          yield %one
        }}
        yield %row
      }}
      %table: i64[%n, 2] = nonzero %mask, %n
      return %table
    }}"""


def test_the_positions_in_a_large_mask_are_found_by_a_scan():
    result = run_pass(split_scans, nonzero(5))
    assert not find(result, "nonzero") and [op.attrs for op in find(result, "for")] == [{"scan": True}]
    check_pass(split_scans, given=nonzero(3), rounds=1)
