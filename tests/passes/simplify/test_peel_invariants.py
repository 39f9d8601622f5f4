import pytest

from jitcore.ir.text.parser import parse_function
from jitcore.ir.text.printer import format_function
from jitcore.ir.verifier import verify
from jitcore.passes.options import Options
from jitcore.passes.simplify.peel_invariants import peel_invariants

HEADER = 'func "f"(%a: f64[4], %out: f64[9], %n: i64 in [0, 9]) {'


def body(i, then="", sorted_array="%a"):
    return f"""
        %s{i[1:]}: f64[4] = sort {sorted_array} <name="sort", axis=0>
        %x{i[1:]}: f64 = load %s{i[1:]}, 0
        store %x{i[1:]}, %out, {i}
        {then}"""


def check(given, expect):
    """The interpreter has no library here, so only the text is compared."""
    result = peel_invariants(parse_function(HEADER + given + "}"), Options())
    verify(result)
    assert format_function(result, locations=False) == format_function(
        parse_function(HEADER + expect + "}"), locations=False
    )


def test_the_first_iteration_runs_apart_if_there_is_one():
    check(
        given=f"for 0, %n |%i: i64| {{ {body('%i')} }}",
        expect=f"%runs: bool = less 0, %n \n if %runs {{ {body('0')} for 1, %n |%i: i64| {{ {body('%i')} }} }} {{ }}",
    )


def test_a_while_loop_goes_on_inside_its_first_test():
    def loop(start):
        return f"""loop {start} |%i: i64| {{
            %test: bool = less %i, %n
            %again: bool = if %test {{ {body("%i")} yield true }} {{ yield false }}
            yield %i + 1, %again }}"""

    check(
        given=f"%count: i64 = {loop(0)}",
        expect=f"""%runs: bool = less 0, %n
            %count: i64 = if %runs {{ {body("0")} %rest: i64 = {loop(1)} \n yield %rest }} {{ yield 1 }}""",
    )


STAYS = {
    "the operand is written": body("%i", "store %xi, %a, 1"),
    "the result is written": body("%i", "store %xi, %si, 1"),
    "the operand varies": "%b: f64[4] = map |%j: i64| { %y: f64 = load %out, %i \n yield %y }" + body("%i", "", "%b"),
}


@pytest.mark.parametrize("reason", STAYS)
def test_it_leaves_a_loop_whose_routine_must_run_each_time(reason):
    loop = f"for 0, %n |%i: i64| {{ {STAYS[reason]} }}"
    check(loop, loop)
