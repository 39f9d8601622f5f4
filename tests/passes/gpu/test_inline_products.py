import pytest

from jitcore.passes.gpu.restructure import inline_products as module
from jitcore.passes.gpu.restructure.inline_products import inline_products
from tests.passes.checking import check_pass, find, run_pass


def function(around="for 0, 2 |%t: i64| { {} }"):
    body = "%p: f64[2, 2] = matmul %a, %b\n%x: f64 = load %p, 1, 0\nstore %x, %a, 0, 0"
    return f'func "f"(%a: f64[2, 3], %b: f64[3, 2]) {{ {around.replace("{}", body)} }}'


def test_a_small_product_in_a_loop_becomes_a_map():
    result = run_pass(inline_products, function(), exact=False)
    assert (len(find(result, "matmul")), len(find(result, "map"))) == (0, 1)


def test_one_that_runs_once_stays():
    check_pass(inline_products, given=function("{}"), rounds=1)


@pytest.mark.parametrize(("limit", "value"), [("_MAX_BYTES", 95), ("_MAX_DEPTH", 2)])
def test_a_large_one_stays(limit, value, monkeypatch):
    monkeypatch.setattr(module, limit, value)
    check_pass(inline_products, given=function(), rounds=1)
