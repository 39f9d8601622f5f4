import pytest

from jitcore.passes.array.transpose_short_rows import transpose_short_rows
from jitcore.passes.array.version_sizes import version_sizes
from tests.passes.checking import check_pass, find, run_pass

GENERAL = """
      %one: bool = equal %m, 1
      %same: bool = equal %m, %n
      %fits: bool = logical_or %one, %same
      check %fits <error="ValueError", site=0>
      %step: i64 = cast %same <to="int64">
      forall 0, %n |%i: i64| {
        %x: i64 = load %b, %step*%i
        store %x, %a, %i
      }"""
HEAD = 'func "f"(%n: i64 in [0, 3], %m: i64 in [0, 3], %a: i64[%n], %b: i64[%m])'


def test_extents_that_may_broadcast_become_one():
    check_pass(
        version_sizes,
        given=f"{HEAD} {{ {GENERAL} }}",
        expect=f"""{HEAD} {{
          %same: bool = equal %m, %n
          if %same <version="extents that do not broadcast", usual=true> {{
            %c: i64[%n] = reinterpret %b
            forall 0, %n |%j: i64| {{
              %y: i64 = load %c, %j
              store %y, %a, %j
            }}
          }} {{
            %one: bool = equal %m, 1
            check %one <error="ValueError", site=0>
            forall 0, %n |%i: i64| {{
              %x: i64 = load %b, 0
              store %x, %a, %i
            }}
          }}
        }}""",
    )


def test_extents_that_must_be_equal_need_no_version():
    given = f"""{HEAD} {{
      %same: bool = equal %m, %n
      check %same <error="ValueError", site=0>
    }}"""
    check_pass(version_sizes, given=given)


def test_a_long_function_is_not_copied():
    stores = "\n".join(f"store {k}, %a, 0" for k in range(2500))
    given = f"{HEAD} {{ {GENERAL}\n %any: bool = greater %n, 0\n if %any {{ {stores} }} {{ }} }}"
    assert len(find(run_pass(version_sizes, given, rounds=0), "if")) == 1


def pairs(width="%d", row="%j", target="%out, %i"):
    return f"""
    func "f"(%d: i64 in [1, 4], %long: i64 in [1, 17], %p: i64[3, {width}], %out: i64[3]) {{
      assign {target.split(",")[0]}, 3 <distinct=true> |%i: i64| {{
        %all: i64 = forall 0, 3 <combine=["add"]> |%j: i64| {{
          %sum: i64 = forall 0, {width} <combine=["add"]> |%k: i64| {{
            %x: i64 = load %p, {row}, %k
            yield %x
          }}
          yield %sum
        }}
        yield %all, {target.partition(",")[2]}
      }}
    }}"""


def test_short_rows_that_are_read_again_and_again_are_transposed():
    (copy,) = find(result := run_pass(transpose_short_rows, pairs()), "map")
    assert copy.result.array.order == (1, 0) and find(result, "load")[-1].operands[0] is copy.result


STAYS = {
    "of a constant length": {"width": "4"},
    "perhaps long": {"width": "%long"},
    "read once": {"row": "%i"},
    "written meanwhile": {"target": "%p, %i, 0"},
}


@pytest.mark.parametrize("changes", STAYS.values(), ids=STAYS)
def test_rows_stay_if_they_are(changes):
    check_pass(transpose_short_rows, given=pairs(**changes), rounds=2)


def test_a_slice_of_one_column_is_expected_to_broadcast():
    given = """
    func "f"(%n: i64 in [0, 3], %a: i64[%n]) {
      %width: i64 = minimum %n, 1
      %one: bool = equal %width, 1
      %same: bool = equal %width, %n
      %fits: bool = logical_or %one, %same
      check %fits <error="ValueError", site=0>
    }"""
    check_pass(version_sizes, given=given)
