import pytest

from jitcore.passes.cpu.autoschedule.vectorize import vectorize
from jitcore.utils.machine import Machine
from tests.passes.checking import find, on_kernels, run_pass

PASS = on_kernels(vectorize)


def outer_loop(body, head="forall 0, %n", **options):
    text = f"""
    func "f"(%n: i64 in [0, 1000], %a: f32[1000], %out: f32[1000], %c: bool, %d: bool) {{
      {head} |%i: i64| {{
        %x: f32 = load %a, %i
        {body}
      }}
    }}"""
    return run_pass(PASS, text, rounds=0, **options).body.ops[0]


@pytest.mark.parametrize("bits", [128, 256, 512])
def test_lanes_fill_whole_registers(bits):
    attrs = outer_loop("store %x, %out, %i", machine=Machine(bits)).attrs
    assert attrs["width"] == bits // 32 and attrs["lanes"] % attrs["width"] == 0


@pytest.mark.parametrize(
    ("target", "head", "overlaps"),
    [("%out", "forall 0, 999", True), ("%a", "forall 0, 999", False), ("%out", "forall 0, %n", False)],
    ids=["repeatable", "in place", "perhaps shorter than a vector"],
)
def test_the_last_vector_steps_back_only_where_that_is_harmless(target, head, overlaps):
    attrs = outer_loop(f"%y: f32 = negative %x\n store %y, {target}, %i", head).attrs
    assert attrs["lanes"] > 1 and attrs.get("overlap", False) == overlaps


WAIT, CHECK = "loop { yield %c }", 'check %d <error="IndexError">'


@pytest.mark.parametrize(
    ("body", "retries"),
    [
        (f"{WAIT}\n {CHECK}", True),
        (f"for 0, %n |%j: i64| {{ {CHECK}\n {WAIT} }}", True),
        (f"{CHECK}\n {WAIT}", False),
        (f"loop {{ {CHECK}\n yield %c }}", False),
    ],
    ids=["after", "in the next round", "before", "inside"],
)
def test_lanes_retry_where_an_open_loop_can_delay_a_check(body, retries):
    attrs = outer_loop(body, force_vectors=True).attrs
    assert attrs["lanes"] > 1 and attrs.get("retry", False) == retries


OBSTACLES = {
    "an update that could not be retried": f"store %x, %a, %i\n {WAIT}\n {CHECK}",
    "errors of two kinds": 'check %c <error="ValueError">\n check %d <error="IndexError">',
    "scratch of unknown size": "%t: f32[%n] = alloc\n store %x, %t, 0",
    "a view": "%r: i32[1000] = reinterpret %out\n store i32(0), %r, %i",
}


@pytest.mark.parametrize("body", OBSTACLES.values(), ids=OBSTACLES)
def test_even_force_leaves_it_scalar(body):
    attrs = outer_loop(body, force_vectors=True).attrs
    assert "lanes" not in attrs and attrs["scalar"]


def test_a_serial_loop_gets_no_lanes():
    assert "lanes" not in outer_loop("store %x, %out, %i", "for 0, %n", force_vectors=True).attrs


def test_lanes_do_not_nest():
    body = (
        '%s: f32 = forall 0, %n <combine=["add"]> |%j: i64| { %y: f32 = load %a, %j\n yield %y }\n store %s, %out, %i'
    )
    outer = outer_loop(body, force_vectors=True)
    assert sum("lanes" in loop.attrs for loop in [outer, *find(outer, "forall")]) == 1


@pytest.mark.parametrize(("width", "steps"), [(22, ["unroll j 4", "vectorize i"]), (500, ["vectorize j"])])
def test_lanes_go_across_short_rows_which_they_load_in_pieces(width, steps):
    text = f"""
    func "f"(%a: f32[64, {width}], %out: f32[64]) {{
      kernel <name="k"> {{
        forall 0, 64 |%i: i64| {{
          %s: f32 = forall 0, {width} <combine=["maximum"]> |%j: i64| {{
            %x: f32 = load %a, %i, %j
            yield %x
          }}
          %e: f32 = exp %s
          store %e, %out, %i
        }}
      }}
    }}"""
    (kernel,) = find(run_pass(vectorize, text, rounds=1, machine=Machine(512)), "kernel")
    *others, last = kernel.attrs["steps"]
    assert [*others, last.rpartition(" ")[0]] == steps
