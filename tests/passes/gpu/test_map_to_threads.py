import pytest

from jitcore.passes.gpu.mapping.map_to_threads import map_to_threads
from jitcore.passes.verbs import parse_schedule
from tests.passes.checking import check_pass, find, run_pass


def copy(kernel="device=true", attrs=""):
    return f"""
    func "f"(%a: i64[256], %b: i64[256]) {attrs} {{
      kernel <{kernel}> {{
        forall 0, 256 |%i: i64| {{
          %x: i64 = load %a, %i
          store %x, %b, %i
        }}
      }}
    }}"""


def steps_for(given, **options):
    (kernel,) = find(run_pass(map_to_threads, given, rounds=1, **options), "kernel")
    assert [op.kind.name for op in kernel.body.ops] == ["launch"]
    return kernel.attrs["steps"]


def test_each_thread_takes_a_pack_of_neighbouring_points():
    expect = """
    func "f"(%a: i64[256], %b: i64[256]) {
      kernel <device=true, label="kernel", steps=["bind_points i 128 2 1"]> {
        launch 1 <threads=128, layout="each thread takes 1 x 2 elements"> |%k: i64 in [0, 0], %t: i64 in [0, 127]| {
          %x: i64, %y: i64 = load_pack %a, 256*%k + 2*%t
          store_pack %b, 256*%k + 2*%t, %x, %y
        }
      }
    }"""
    check_pass(map_to_threads, given=copy(), expect=expect, rounds=1)


def test_arrays_that_may_be_misaligned_are_not_packed():
    assert steps_for(copy(attrs="<misaligned=true>")) == ("bind_points i 128 1 1",)


def test_the_users_step_comes_before_the_cost_model():
    assert steps_for(copy(), schedule=parse_schedule("kernel: bind_points i 64 1 2")) == ("bind_points i 64 1 2",)


def test_a_kernel_on_the_host_gets_no_launch():
    check_pass(map_to_threads, given=copy('host="small", label="kernel"'), rounds=1)


@pytest.mark.parametrize(("length", "verb"), [(16, "bind_rows"), (4, "bind_points")])
def test_threads_share_a_row_unless_it_is_short(length, verb):
    (step,) = steps_for(f"""
    func "f"(%a: i64[2, {length}], %out: i64[2]) {{
      kernel <device=true> {{
        forall 0, 2 |%i: i64| {{
          %s: i64 = forall 0, {length} <combine=["add"]> |%j: i64| {{
            %x: i64 = load %a, %i, %j
            yield %x
          }}
          store %s, %out, %i
        }}
      }}
    }}""")
    assert step.split()[0] == verb


@pytest.mark.parametrize(("side", "verb"), [(32, "bind_tiles"), (3, "bind_points")])
def test_a_transpose_goes_through_shared_memory_unless_it_is_narrow(side, verb):
    (step,) = steps_for(f"""
    func "f"(%a: i64[{side}, {side}], %b: i64[{side}, {side}]) {{
      kernel <device=true> {{
        forall 0, {side} |%i: i64| {{
          forall 0, {side} |%j: i64| {{
            %x: i64 = load %a, %j, %i
            store %x, %b, %i, %j
          }}
        }}
      }}
    }}""")
    assert step.split()[0] == verb
