import pytest

from jitcore.ir.text.parser import parse_function
from jitcore.ir.text.printer import format_function
from jitcore.ir.verifier import verify
from jitcore.passes.array.bound_streams import bound_streams
from jitcore.passes.options import Options


def checks_left(bounds="0, %n", between=""):
    """The interpreter has no library here. `test_array_draws.py` compares the numbers."""
    given = f"""func "f"(%n: i64 in [0, 99]) {{
        %x: i64[6000] = stream {bounds} |%m: i64 in [0, 6000]| {{
            %s: i64[%m] = call %m <name="draw", outside=true>
            yield %s
        }} {{
        }}
        {between}
        forall 0, 6000 |%i: i64| {{
            %k: i64 = load %x, %i
            %above: bool = greater_equal %k, 0
            check %above
            %below: bool = less %k, %n
            check %below
        }}
        return
    }}"""
    verify(result := bound_streams(parse_function(given), Options()))
    return format_function(result, locations=False).count("check")


@pytest.mark.parametrize(("bounds", "left"), [("0, %n", 0), ("-1, %n", 1), ("0, %n + 1", 1), ("", 2)])
def test_a_check_goes_if_the_bounds_prove_it(bounds, left):
    assert checks_left(bounds) == left


def test_they_say_nothing_of_an_array_that_is_written():
    assert checks_left(between="store 500, %x, 0") == 2
