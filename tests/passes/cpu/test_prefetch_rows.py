import pytest

from jitcore.passes.cpu.tune.prefetch_rows import prefetch_rows
from tests.passes.checking import check_pass


def function(prefetch="", row="%i", later="8"):
    return f"""
    func "f"(%a: i64[3, 8], %out: i64[3, 8]) {{
      forall 0, 3 |%i: i64| {{
        %s: i64 = forall 0, 8 <combine=["add"], lanes=4, width=4> |%j: i64| {{
          %x: i64 = load %a, {row}, %j
          yield %x
        }}
        forall 0, {later} <lanes=4, width=4> |%k: i64| {{
          {prefetch}
          store %s, %out, %i, %k
        }}
      }}
    }}"""


def test_a_later_stage_fetches_the_next_row():
    check_pass(prefetch_rows, given=function(), expect=function("prefetch %a, %i + 1, %k"), thread_threshold=1)


@pytest.mark.parametrize("changes", [{"row": "0"}, {"later": "4"}], ids=["one row for all", "another shape"])
def test_nothing_to_fetch(changes):
    check_pass(prefetch_rows, given=function(**changes), thread_threshold=1)


def test_a_small_array_is_in_the_cache_already():
    check_pass(prefetch_rows, given=function())
