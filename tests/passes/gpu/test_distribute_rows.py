import pytest

from jitcore.passes.analysis.loops import chain
from jitcore.passes.gpu.mapping import _stages
from jitcore.passes.gpu.restructure import distribute_rows as module
from jitcore.passes.gpu.restructure.distribute_rows import distribute_rows
from jitcore.passes.simplify.dce import dce
from tests.passes.checking import check_pass, find, run_pass


@pytest.fixture(autouse=True)
def small_rows_pay(monkeypatch):
    for holder in (module, _stages):
        monkeypatch.setattr(holder, "LONG_ROW", 6)
        monkeypatch.setattr(holder, "FEW_ROWS", 2)
    monkeypatch.setattr(module, "_LARGE", 0)


def centred(rows=2, length=6, between="", attrs=""):
    return f"""func "f"(%n: i64 in [0, 6], %x: i64[3, 6], %out: i64[3, 6]) {{
      forall 0, {rows} {attrs} |%i: i64| {{
        %scratch: i64[6] = alloc
        %first: i64 = load %x, %i, 0
        %top: i64 = forall 0, {length} <combine=["maximum"]> |%j: i64| {{
          %v: i64 = load %x, %i, %j
          store %v, %scratch, %j
          yield %v
        }}
        %shift: i64 = bitwise_xor %top, %first
        {between}
        forall 0, {length} |%k: i64| {{
          %w: i64 = load %scratch, %k
          %r: i64 = bitwise_and %w, %shift
          store %r, %out, %i, %k
        }}
      }}
    }}"""


def test_a_long_stage_of_few_rows_gets_a_nest_of_its_own():
    expect = """func "f"(%n: i64 in [0, 6], %x: i64[3, 6], %out: i64[3, 6]) {
      %scratch: i64[2, 6] = alloc
      %tops: i64[2] = alloc
      forall 0, 2 |%i: i64| {
        %top: i64 = forall 0, 6 <combine=["maximum"]> |%j: i64| {
          %v: i64 = load %x, %i, %j
          store %v, %scratch, %i, %j
          yield %v
        }
        store %top, %tops, %i
      }
      forall 0, 2 |%row: i64| {
        forall 0, 6 |%k: i64| {
          %w: i64 = load %scratch, %row, %k
          %most: i64 = load %tops, %row
          %first: i64 = load %x, %row, 0
          %shift: i64 = bitwise_xor %most, %first
          %r: i64 = bitwise_and %w, %shift
          store %r, %out, %row, %k
        }
      }
    }"""
    check_pass(lambda *args: dce(distribute_rows(*args), args[1]), given=centred(), expect=expect)


def test_an_unknown_length_decides_at_run_time():
    (branch,) = find(run_pass(distribute_rows, centred(length="%n")), "if")
    assert [[op.kind.name for op in arm.ops].count("forall") for arm in branch.regions] == [2, 1]


def test_an_element_that_the_row_overwrites_is_read_only_once():
    given = centred(between="store %top, %x, %i, 0")
    assert len(find(run_pass(distribute_rows, given), "alloc")) == 3


UNCHANGED = {
    "many rows": {"rows": 3},
    "short rows": {"length": 5},
    "it may raise": {"between": '%ok: bool = less %top, 4\ncheck %ok <site=0, error="IndexError">'},
    "its mapping is chosen": {"attrs": "<wants=64>"},
    "its scratch varies in size": {"between": "%ragged: i64[%i] = alloc"},
}


@pytest.mark.parametrize("name", UNCHANGED)
def test_it_stays_one_nest(name):
    check_pass(distribute_rows, given=centred(**UNCHANGED[name]), rounds=1)


def peaks(index="%j, %k"):
    return f"""func "f"(%x: i64[3, 16, 16], %out: i64[3]) {{
      forall 0, 3 |%i: i64| {{
        %total: i64 = forall 0, 16 <combine=["add"]> |%j: i64| {{
          %peak: i64 = forall 0, 16 <combine=["maximum"]> |%k: i64| {{
            %v: i64 = load %x, %i, {index}
            yield %v
          }}
          yield %peak
        }}
        store %total, %out, %i
      }}
    }}"""


def test_the_rows_of_a_stage_become_those_of_a_nest():
    result = run_pass(distribute_rows, peaks(), rounds=1)
    assert [len(chain(op)) for op in result.body.ops if op.kind.name == "forall"] == [2, 1, 1]


def test_a_stage_stays_whose_threads_walk_side_by_side():
    check_pass(distribute_rows, given=peaks("%k, %j"), rounds=1)


def test_a_stage_stays_whose_items_would_take_too_much_memory(monkeypatch):
    monkeypatch.setattr(module, "_MAX_TABLE", 47)
    check_pass(distribute_rows, given=peaks(), rounds=1)
