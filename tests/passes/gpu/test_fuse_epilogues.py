import pytest

from jitcore.passes.gpu.restructure import fuse_epilogues as module
from jitcore.passes.gpu.restructure.fuse_epilogues import fuse_epilogues
from tests.passes.checking import check_pass

HEADER = 'func "f"(%a: f32[2, 3], %b: f32[3, 2], %out: f32[2, 2])'


@pytest.fixture(autouse=True)
def small_products_pay(monkeypatch):
    for name, size in {"SIDE": 2, "_MULTIPROCESSORS": 1, "_MAX_DEPTH": 3}.items():
        monkeypatch.setattr(module, name, size)


def function(read="%i, %j", store="%out, %i, %j", after=""):
    return f"""{HEADER} {{
      %p: f32[2, 2] = matmul %a, %b
      forall 0, 2 |%i: i64| {{
        forall 0, 2 |%j: i64| {{
          %x: f32 = load %p, {read}
          %y: f32 = negative %x
          store %y, {store}
        }}
      }}
      {after}
    }}"""


@pytest.mark.parametrize(("target", "after"), [("%out", "return"), ("%p", "return %p")])
def test_the_nest_computes_the_product(target, after):
    expect = f"""{HEADER} {{
      %p: f32[2, 2] = alloc
      forall 0, 2 |%i: i64| {{
        forall 0, 2 |%j: i64| {{
          %x: f32 = forall 0, 3 <combine=["add"], chunk=true, wants=2> |%k: i64| {{
            %u: f32 = load %a, %i, %k
            %v: f32 = load %b, %k, %j
            %w: f32 = multiply %u, %v
            yield %w
          }}
          %y: f32 = negative %x
          store %y, {target}, %i, %j
        }}
      }}
      {after}
    }}"""
    check_pass(fuse_epilogues, given=function(store=f"{target}, %i, %j", after=after), expect=expect, exact=False)


UNCHANGED = {
    "the product is needed too": function(after="return %p"),
    "it is read across": function(read="%j, %i"),
    "a factor is overwritten": function(store="%a, %i, %j"),
    "the sums are long": function().replace("2, 3]", "2, 4]").replace("[3, 2", "[4, 2"),
    "it is of float64": function().replace("f32", "f64"),
}


@pytest.mark.parametrize("given", UNCHANGED.values(), ids=UNCHANGED)
def test_it_stays_a_library_call_where(given):
    check_pass(fuse_epilogues, given=given, rounds=1)


def test_too_few_tiles_would_leave_the_device_idle(monkeypatch):
    monkeypatch.setattr(module, "_MULTIPROCESSORS", 132)
    check_pass(fuse_epilogues, given=function(), rounds=1)


def test_fastmath_keeps_the_tensor_cores():
    check_pass(fuse_epilogues, given=function(), rounds=1, fastmath=True)
