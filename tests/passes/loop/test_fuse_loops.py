import pytest

from jitcore.passes.loop.fuse_loops import fuse_loops, fuse_loops_for_gpu
from tests.passes.checking import check_pass, find, run_pass


def function(*parts):
    params = "%a: i64[8], %b: i64[8], %out: i64[8], %c: bool"
    return f'func "f"({params}) <overlaps=[[0, 1]]> {{\n %t: i64[8] = alloc\n' + "\n".join(parts) + "\n}"


def copy(source, target, first="", count=8):
    return f"forall 0, {count} |%i: i64| {{\n {first}\n %x: i64 = load {source}\n store %x, {target}\n }}"


FILL = copy("%a, %i", "%t, %i")
SUM = '%s: i64 = forall 0, 8 <combine=["add"]> |%i: i64| { %x: i64 = load %t, %i\n yield %x }'


def raises(error):
    return f'%k: i64 = load %a, %i\n %ok: bool = not_equal %k, {len(error) % 4}\n check %ok <error="{error}">'


def test_a_map_and_a_reduction_share_a_loop_past_an_unrelated_op():
    check_pass(
        fuse_loops,
        given=function(FILL, "%e: i64 = load %out, 0", SUM, "return %s, %e"),
        expect=function(
            """
            %e: i64 = load %out, 0
            %s: i64 = forall 0, 8 <combine=["add"]> |%i: i64| {
              %x: i64 = load %a, %i
              store %x, %t, %i
              %y: i64 = load %t, %i
              yield %y
            }
            return %s, %e"""
        ),
    )


def test_the_width_that_a_loop_wants_is_kept():
    given = function(FILL, copy("%t, %i", "%out, %i", count="8 <wants=4>"))
    assert [loop.attrs["wants"] for loop in find(run_pass(fuse_loops, given), "forall")] == [4]


def test_rows_are_shared_where_elements_cannot_be():
    result = run_pass(
        fuse_loops,
        """
        func "f"(%m: i64[9, 5], %out: i64[9, 5]) {
          %top: i64[9] = alloc
          forall 0, 9 |%i: i64| {
            %s: i64 = forall 0, 5 <combine=["maximum"]> |%j: i64| {
              %x: i64 = load %m, %i, %j
              yield %x
            }
            store %s, %top, %i
          }
          forall 0, 9 |%i: i64| {
            forall 0, 5 |%j: i64| {
              %x: i64 = load %top, %i
              store %x, %out, %i, %j
            }
          }
        }""",
    )
    rows, *stages = find(result, "forall")
    assert stages == find(rows, "forall") and len(stages) == 2


APART = {
    "it reads other iterations' elements": [FILL, copy("%t, 7 - %i", "%out, %i")],
    "it overwrites what other iterations read": [FILL, copy("%out, %i", "%a, 7 - %i"), "return %t"],
    "it writes an overlapping argument": [FILL, copy("%out, %i", "%b, %i"), "return %t"],
    "the extents differ": [FILL, copy("%t, %i", "%out, %i", count=7)],
    "it needs a finished reduction": [SUM.replace("%t", "%a"), "forall 0, 8 |%i: i64| { store %s, %out, %i }"],
    "a write lies between": [FILL, "store 9, %t, 3", SUM, "return %s"],
    "a check lies between": [copy("%a, %i", "%out, %i"), 'check %c <error="ValueError">', copy("%out, %i", "%b, %i")],
    "a visible write follows a check": [copy("%a, %i", "%t, %i", raises("IndexError")), copy("%t, %i", "%out, %i")],
    "a check follows a visible write": [copy("%a, %i", "%out, %i"), copy("%a, %i", "%t, %i", raises("IndexError"))],
    "an endless loop could hide an error": [
        copy("%a, %i", "%t, %i", raises("IndexError")),
        copy("%t, %i", "%t, %i", "loop { yield false }"),
    ],
    "they raise different errors": [
        copy("%a, %i", "%t, %i", raises("IndexError")),
        copy("%t, %i", "%t, %i", raises("ZeroDivisionError")),
    ],
}


@pytest.mark.parametrize("parts", APART.values(), ids=APART)
def test_apart_because(parts):
    check_pass(fuse_loops, given=function(*parts))


@pytest.mark.parametrize(
    ("step", "planes", "run", "nests"),
    [(fuse_loops, 40, 2, 2), (fuse_loops, 3, 2, 1), (fuse_loops, 40, 128, 1), (fuse_loops_for_gpu, 40, 2, 1)],
)
def test_many_planes_are_not_cut_into_short_rows(step, planes, run, nests):
    given = f"""
    func "f"(%t: i64[8, {run}], %out: i64[{planes}, 8, {run}]) {{
      forall 0, 8 |%i: i64| {{
        forall 0, {run} |%j: i64| {{ store %j, %t, %i, %j }}
      }}
      forall 0, {planes} |%c: i64| {{
        forall 0, 8 |%k: i64| {{
          forall 0, {run} |%l: i64| {{
            %x: i64 = load %t, %k, %l
            store %x, %out, %c, %k, %l
          }}
        }}
      }}
    }}"""
    assert len(run_pass(step, given, rounds=int(run < 9)).body.ops) == nests
