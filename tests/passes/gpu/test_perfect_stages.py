import pytest

from jitcore.passes.gpu.restructure.perfect_stages import perfect_stages
from tests.passes.checking import check_pass

CLAMP = "%row: i64 = minimum 2*%i + %j, 2"


def function(between=CLAMP, within="", stop="3"):
    return f"""
    func "f"(%a: i64[4, 3], %b: i64[4, 3]) {{
      forall 0, 2 |%i: i64| {{
        %first: i64 = load %a, %i, 0
        forall 0, 2 |%j: i64| {{
          {between}
          forall 0, {stop} |%k: i64| {{
            {within}
            %x: i64 = load %a, %row, %k
            store %x + %first, %b, 2*%i + %j, %k
          }}
        }}
      }}
    }}"""


def test_arithmetic_moves_into_the_longer_loop():
    check_pass(perfect_stages, given=function(), expect=function(between="", within=CLAMP))


STAYS = {
    "the inner loop is no longer": {"stop": "2"},
    "its bound is computed there": {"stop": "%row"},
    "there is a store too": {"between": CLAMP + "\n store 0, %b, 2*%i + %j, 0"},
}


@pytest.mark.parametrize("changes", STAYS.values(), ids=STAYS)
def test_it_stays_because(changes):
    check_pass(perfect_stages, given=function(**changes))
