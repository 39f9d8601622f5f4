import pytest

from jitcore.passes.gpu.persistence.persist_loops import persist_loops
from jitcore.passes.simplify.dce import dce
from tests.passes.checking import check_pass, find, run_pass

HEADER = 'func "f"(%a: i64[32], %n: i64 in [0, 9])'


def step(blocks=1, threads=32, inside=""):
    return f"""kernel <device=true> {{
      launch {blocks} <threads={threads}> |%block: i64, %i: i64| {{
        {inside}
        store %t, %a, 0
      }}
    }}"""


def loop(body, stop="%n"):
    return f"{HEADER} {{ for 0, {stop} |%t: i64| {{\n{body}\n}} }}"


def tidied(function, options):
    return dce(persist_loops(function, options), options)


def test_the_host_starts_rounds():
    expect = f"""{HEADER} {{
      %end: i64 in [0, 9] = loop 0 |%first: i64 in [0, 8]| {{
        persistent 1, 9 - %first <threads=512> {{
          for %first, 9 |%t: i64| {{
            {step()}
          }}
        }}
        yield 9, false
      }}
    }}"""
    check_pass(tidied, given=loop(step(), 9), expect=expect, rounds=1)


HOST_KERNEL = 'kernel <host="serial"> { for 0, 3 |%k: i64| { store %k, %a, %k } }'
ODD = "%bit: i64 = bitwise_and %t, 1\n%odd: bool = equal %bit, 1\n"


def test_the_host_runs_a_branch_that_needs_it_and_the_rest_of_that_iteration():
    result = run_pass(persist_loops, loop(f"{step()}\n{ODD}if %odd {{ {HOST_KERNEL} }} {{}}\n{step()}", 9), rounds=1)
    (launch,) = find(result, "persistent")
    assert (len(find(launch, "leave")), len(find(launch, "kernel")), len(find(result, "kernel"))) == (1, 2, 4)


FROM_DATA = "%k: i64 = load %a, 1\n%m: i64 = maximum %k, 0\n"
CHECKED = '%ok: bool = less %i, 99\ncheck %ok <error="IndexError">\nbarrier <width=64>'
REFUSALS = {
    "the loop is short": loop(step(), 7),
    "runs on the host": loop(step() + "\n" + HOST_KERNEL),
    "take longer than their launches": loop(step(blocks=10**7)),
    "size depends on data": loop(f"{FROM_DATA}%s: i64[%m] = alloc\n{step()}"),
    "needs the C library": loop(f'{FROM_DATA}%x: f64 = cast %m <to="float64">\n%y: f64 = scalar_sin %x\n{step()}'),
    "needs smaller blocks": loop(step(threads=64, inside=CHECKED) + "\n" + step(threads=128)),
}


@pytest.mark.parametrize(("reason", "given"), REFUSALS.items(), ids=REFUSALS)
def test_a_loop_stays_on_the_host_because(reason, given):
    result = run_pass(persist_loops, given, rounds=0)
    assert not find(result, "persistent")
    assert any(reason in op.attrs["apart"] for op in find(result, "launch"))


def test_of_nested_loops_of_unknown_length_the_inner_one_goes():
    result = run_pass(persist_loops, loop(f"{step()}\nfor 0, %n |%u: i64| {{ {step()} }}"), rounds=2)
    outer, inner = find(result, "launch")
    assert "a loop of unknown length" in outer.attrs["apart"] and find(*find(result, "persistent"), "launch") == [inner]
