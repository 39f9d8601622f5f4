import pytest

from jitcore.passes.gpu.restructure import split_checks as module
from jitcore.passes.gpu.restructure.split_checks import split_checks
from tests.passes.checking import check_pass

HEADER = 'func "f"(%x: i64[4, 32], %index: i64[3], %out: i64[3, 32])'
CHECK = '%ok: bool = within %k, 4\ncheck %ok <site=0, error="IndexError">'


@pytest.fixture(autouse=True)
def small_gathers_pay(monkeypatch):
    monkeypatch.setattr(module, "_LARGE", 96)


def function(rows=3, width=32, key="load %index, %i", before="", inside=""):
    return f"""{HEADER} {{
      %made: i64[3, 32] = alloc
      forall 0, {rows} |%i: i64| {{
        %k: i64 = {key}
        {before}
        {CHECK}
        forall 0, {width} |%j: i64| {{
          %v: i64 = load %x, %k, %j
          {inside}
          store %v, %made, %i, %j
        }}
      }}
      return
    }}"""


def test_the_indices_are_checked_first():
    expect = f"""{HEADER} {{
      %made: i64[3, 32] = alloc
      %checked: i64[3] = alloc
      forall 0, 3 |%i: i64| {{
        %k: i64 = load %index, %i
        {CHECK}
        store %k, %checked, %i
      }}
      forall 0, 3 |%row: i64| {{
        %source: i64 = load %checked, %row
        forall 0, 32 |%j: i64| {{
          %v: i64 = load %x, %source, %j
          store %v, %made, %row, %j
        }}
      }}
      return
    }}"""
    check_pass(split_checks, given=function(), expect=expect)


UNCHANGED = {
    "small": {"rows": 2},
    "narrow": {"width": 31},
    "checks each element too": {"inside": '%fine: bool = less %v, 4\ncheck %fine <site=1, error="IndexError">'},
    "writes before it checks": {"before": "store %k, %made, %i, 0"},
    "reads what the rows write": {"key": "load %out, %i, 0", "inside": "store %v, %out, %i, %j"},
}


@pytest.mark.parametrize("name", UNCHANGED)
def test_it_stays_one_nest(name):
    check_pass(split_checks, given=function(**UNCHANGED[name]), rounds=1)
