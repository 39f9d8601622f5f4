import pytest

from jitcore.passes.gpu.restructure import fuse_variances as module
from jitcore.passes.gpu.restructure.fuse_variances import fuse_variances
from tests.passes.checking import check_pass, find, run_pass


@pytest.fixture(autouse=True)
def short_columns_pay(monkeypatch):
    monkeypatch.setattr(module, "_LONG_COLUMN", 8)


def function(*, rows=12, source="%x", center="%mean", between="", apart=False):
    boundary = "}\nforall 0, 3 |%c2: i64| {" if apart else ""
    column = "%c2" if apart else "%c"
    return f"""
    func "f"(%x: f64[12, 3], %y: f64[12, 3], %means: f64[3], %out: f64[3]) {{
      forall 0, 3 |%c: i64| {{
        %sum: f64 = forall 0, {rows} <combine=["add"]> |%i: i64| {{
          %a: f64 = load %x, %i, %c
          yield %a
        }}
        %quotient: f64 = divide %sum, f64(12.0)
        store %quotient, %means, %c
        {between}
        {boundary}
        %mean: f64 = load %means, {column}
        %squares: f64 = forall 0, {rows} <combine=["add"]> |%j: i64| {{
          %b: f64 = load {source}, %j, {column}
          %other: f64 = load %x, %j, {column}
          %d: f64 = subtract %b, {center}
          %square: f64 = multiply %d, %d
          yield %square
        }}
        store %squares, %out, {column}
      }}
      return
    }}"""


@pytest.mark.parametrize("apart", [False, True])
@pytest.mark.parametrize("center", ["%mean", "f64(-3.0)"])
def test_the_second_pass_runs_only_if_the_first_was_not_enough(center, apart):
    result = run_pass(fuse_variances, function(center=center, apart=apart), exact=False)
    (fallback,) = find(result, "if")
    assert [len(op.results) for op in find(result, "forall") if op.results] == [3, 1]
    assert [op.kind.name for op in fallback.regions[1].ops] == ["forall"]


@pytest.mark.parametrize(
    "change", [{"rows": 8}, {"source": "%y"}, {"center": "%other"}, {"between": "store %sum, %x, 0, %c"}], ids=str
)
def test_short_unrelated_and_overwritten_data_is_read_twice(change):
    check_pass(fuse_variances, given=function(**change), rounds=1)
