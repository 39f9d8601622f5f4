import pytest

from jitcore.passes.gpu.placement.keep_scalars import keep_scalars
from tests.passes.checking import check_pass

TOTAL = """%s: f64 = forall 0, 4 <combine=["maximum"]> |%i: i64| {
  %x: f64 = load %a, %i
  yield %x
}"""


def function(derive="sqrt", place="device=true", after="", around="{}"):
    body = f"""
      %r: f64 = kernel <device=true> {{
        {TOTAL}
        yield %s
      }}
      %root: f64 = {derive} %r
      kernel <{place}> {{ forall 0, 4 |%j: i64| {{ store %root, %a, %j }} }}
      {after}"""
    return f'func "f"(%a: f64[4]) {{ {around.replace("{}", body)} }}'


def test_the_next_kernel_loads_the_result():
    expect = f"""func "f"(%a: f64[4]) {{
      %cell: f64[1] = alloc
      kernel <device=true> {{
        forall 0, 1 <wants=256> |%once: i64| {{
          {TOTAL}
          store %s, %cell, 0
        }}
      }}
      kernel <device=true> {{
        forall 0, 4 |%j: i64| {{
          %r: f64 = load %cell, 0
          %root: f64 = sqrt %r
          store %root, %a, %j
        }}
      }}
    }}"""
    check_pass(keep_scalars, given=function(), expect=expect)


UNCHANGED = {
    "it is returned": {"after": "return %root"},
    "it needs the C library": {"derive": "scalar_sin"},
    "a kernel on the host uses it": {"place": 'host="small"'},
    "the loop may go to the device": {"around": "for 0, 2 |%t: i64| { {} }"},
}


@pytest.mark.parametrize("changes", UNCHANGED.values(), ids=UNCHANGED)
def test_the_host_gets_it_where(changes):
    check_pass(keep_scalars, given=function(**changes), rounds=1)


def filled(length=4, between="", inside="store %root, %a, %j"):
    return f"""func "f"(%p: f64[{length}], %a: f64[4]) {{
      %r: f64 = load %p, 1
      %root: f64 = sqrt %r
      {between}
      kernel <device=true> {{ forall 0, 4 |%j: i64| {{ {inside} }} }}
    }}"""


def test_a_kernel_loads_the_element_that_only_it_needs():
    expect = """func "f"(%p: f64[4], %a: f64[4]) {
      kernel <device=true> {
        forall 0, 4 |%j: i64| {
          %r: f64 = load %p, 1
          %root: f64 = sqrt %r
          store %root, %a, %j
        }
      }
    }"""
    check_pass(keep_scalars, given=filled(), expect=expect)


LOADED = {
    "the host overwrites it first": {"between": "store f64(2.0), %p, 1"},
    "the kernel overwrites it": {"inside": "store %root, %p, %j"},
    "much is computed from it": {"between": "\n".join(f"%s{k}: f64 = sin %r" for k in range(9))},
    "a large array would have to move": {"length": 9000},
}


@pytest.mark.parametrize("changes", LOADED.values(), ids=LOADED)
def test_the_host_loads_an_element_where(changes):
    check_pass(keep_scalars, given=filled(**changes), rounds=1)
