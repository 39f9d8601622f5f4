import pytest

from jitcore.passes.cpu.interchange_sweeps import interchange_sweeps
from tests.passes.checking import check_pass, find, run_pass

SWEEP, ROWS = "for 0, 3 |%t: i64|", "forall 0, 33 |%i: i64|"


def function(outer=SWEEP, inner=ROWS, source="%i, %t", order="", before="", inside=""):
    return f"""
    func "f"(%y: i64[34, 4]{order}, %w: i64[3]) {{
      {outer} {{
        {before}
        {inner} {{
          {inside}
          %old: i64 = load %y, {source}
          %new: i64 = bitwise_xor %old, {"%s" if before or inside else 5}
          store %new, %y, %i, %t + 1
        }}
      }}
    }}"""


def test_each_row_is_finished_in_turn():
    check_pass(interchange_sweeps, given=function(), expect=function(ROWS, SWEEP), rounds=1)


def test_the_scalars_of_a_step_go_with_it():
    load = "%s: i64 = load %w, %t"
    check_pass(interchange_sweeps, given=function(before=load), expect=function(ROWS, SWEEP, inside=load), rounds=1)


KEPT = {
    "a row needs its neighbour": {"source": "%i + 1, %t"},
    "every row needs the first": {"before": "%s: i64 = load %y, 0, %t"},
    "columns are contiguous": {"order": " order[1, 0]"},
    "few rows": {"inner": "forall 0, 8 |%i: i64|"},
    "a triangle": {"inner": "forall %t, 33 |%i: i64|"},
    "it may raise": {"inside": '%s: i64 = load %w, %t\n%ok: bool = less %s, %i\ncheck %ok <error="ValueError">'},
}


@pytest.mark.parametrize("reason", KEPT)
def test_the_order_stays(reason):
    check_pass(interchange_sweeps, given=function(**KEPT[reason]), rounds=1)


def carrying(source="%i", inside=""):
    return f"""
    func "f"(%y: i64[33, 4], %s: i64[33]) {{
      %last: i64[33] = for 0, 4, %s |%t: i64, %old: i64[33]| {{
        %new: i64[33] = alloc
        forall 0, 33 |%i: i64| {{
          %a: i64 = load %old, {source}
          %b: i64 = load %y, %i, %t
          %c: i64 = bitwise_xor %a, %b
          store %c, %new, %i
          store %c, %y, %i, %t
          {inside}
        }}
        yield %new
      }}
      return %last
    }}"""


def test_a_carried_column_becomes_a_scalar():
    expect = """
    func "f"(%y: i64[33, 4], %s: i64[33]) {
      %last: i64[33] = alloc
      forall 0, 33 |%i: i64| {
        %f: i64 = load %s, %i
        %z: i64 = for 0, 4, %f <serial="a variable is carried from one iteration to the next"> |%t: i64, %a: i64| {
          %b: i64 = load %y, %i, %t
          %c: i64 = bitwise_xor %a, %b
          store %c, %y, %i, %t
          yield %c
        }
        store %z, %last, %i
      }
      return %last
    }"""
    check_pass(interchange_sweeps, given=carrying(), expect=expect, rounds=1)


STILL_CARRIED = {
    "a row needs another": {"source": "-%i + 32"},
    "the old column is written": {"inside": "store %c, %old, %i"},
    "the first column is written": {"inside": "store %c, %s, %i"},
}


@pytest.mark.parametrize("reason", STILL_CARRIED)
def test_the_column_stays(reason):
    check_pass(interchange_sweeps, given=carrying(**STILL_CARRIED[reason]), rounds=1)


def test_a_carried_number_is_worked_out_in_each_row_and_once_for_the_result():
    head, serial = 'func "f"(%y: i64[33, 4])', '<serial="a variable is carried from one iteration to the next">'

    def steps(k, inside="", attributes=""):
        return f"""%last{k}: i64 = for 0, 4, 1 {attributes} |%t{k}: i64, %old{k}: i64| {{
          %new{k}: i64 = bitwise_xor %old{k}, %t{k}
          {inside}
          yield %new{k}
        }}"""

    given = steps(0, f"{ROWS} {{ store %new0, %y, %i, %t0 }}")
    expect = f"{steps(0, '', serial)}\n{ROWS} {{ {steps(1, 'store %new1, %y, %i, %t1', serial)} }}"
    given, expect = (f"{head} {{ {body}\nreturn %last0 }}" for body in (given, expect))
    check_pass(interchange_sweeps, given=given, expect=expect, rounds=1)


def test_a_column_that_no_step_reads_may_start_undefined():
    given = carrying().replace("load %old, %i", "load %s, %i").replace("for 0, 4, %s", "for 0, 4, %none")
    given = given.replace("%last: ", "%none: i64[33] = undefined\n%last: ")
    (sweep,) = find(run_pass(interchange_sweeps, given, rounds=1), "for")
    assert not find(sweep, "forall")


def delaying(source="%x", ending=""):
    return f"""
    func "f"(%x: i64[33, 4], %y: i64[33, 4], %z: i64[33, 4]) {{
      %first: i64[33] strides[4] = view %z |%k: i64| {{ yield %k, 0 }}
      %last: i64[33] strides[4] = for 0, 4, %first |%t: i64, %old: i64[33] strides[4]| {{
        %column: i64[33] strides[4] = view {source} |%j: i64| {{ yield %j, %t }}
        forall 0, 33 |%i: i64| {{
          %a: i64 = load %old, %i
          store %a, %y, %i, %t
        }}
        yield %column
      }}
      {ending}
    }}"""


def test_a_column_that_is_handed_on_becomes_a_scalar():
    (sweep,) = find(run_pass(interchange_sweeps, delaying(), rounds=1), "for")
    assert not find(sweep, "forall")


@pytest.mark.parametrize(
    "changes", [{"source": "%y"}, {"ending": "return %last"}], ids=["written", "needed afterwards"]
)
def test_it_stays_an_array_if_it_is(changes):
    check_pass(interchange_sweeps, given=delaying(**changes), rounds=1)


def test_or_if_it_may_start_undefined():
    given = delaying().replace("view %z |%k: i64| { yield %k, 0 }", "undefined")
    check_pass(interchange_sweeps, given=given, rounds=0)
