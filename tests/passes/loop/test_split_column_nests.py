import pytest

from jitcore.passes.loop.split_column_nests import split_column_nests
from tests.passes.checking import check_pass


def reduction(name, at):
    return f"""
        %{name}: i64 = forall 0, %n <combine=["add"]> |%{name}_i: i64| {{
          %{name}_x: i64 = load %a, {at.replace("%i", f"%{name}_i")}
          yield %{name}_x
        }}"""


def function(body):
    return f'func "f"(%n: i64 in [0, 33], %a: i64[33, 33], %out: i64[2, 33]) {{ {body} }}'


def nest(second, between="store %down, %out, 0, %j"):
    return f"""
      forall 0, 5 |%j: i64| {{
        {reduction("down", "%i, %j")}
        {between}
        {second}
        store %along, %out, 1, %j
      }}"""


def test_the_sum_along_rows_gets_a_nest_of_its_own():
    first = f"""
      %t: i64[5] = alloc
      forall 0, 5 |%k: i64| {{
        {reduction("row", "%k, %i")}
        store %row, %t, %k
      }}"""
    check_pass(
        split_column_nests,
        given=function(nest(reduction("along", "%j, %i"))),
        expect=function(first + nest("%along: i64 = load %t, %j")),
    )


STAYS = {
    "both run down columns": nest(reduction("along", "%i, %j")),
    "it has no row of its own": nest(reduction("along", "0, %i")),
    "it reads what the nest writes": nest(reduction("along", "0, %j").replace("%a,", "%out,")),
    "it needs the other's result": nest(reduction("along", "%j, %i").replace("yield %along_x", "yield %down")),
}


@pytest.mark.parametrize("body", STAYS.values(), ids=STAYS)
def test_stays_because(body):
    check_pass(split_column_nests, given=function(body), rounds=2)
