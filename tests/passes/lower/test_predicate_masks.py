import pytest

from jitcore.passes.lower.predicate_masks import predicate_masks
from tests.passes.checking import check_pass, find, run_pass


def function(rest):
    return f"""
    func "f"(%m: bool[8], %a: f64[8], %out: f64[8]) {{
      %count: i64 in [0, 8] = forall 0, 8 <combine=["add"]> |%i: i64| {{
        %set: bool = load %m, %i
        %one: i64 = cast %set <to="int64">
        yield %one
      }}
      %table: i64[%count, 1] = nonzero %m, %count
      {rest}
    }}"""


def each(body, head="forall 0, %count |%k: i64|"):
    return f"{head} {{\n %p: i64 = load %table, %k, 0\n {body}\n }}"


def test_a_cheap_update_selects_the_old_value_or_the_new():
    check_pass(
        predicate_masks,
        given=function(each("store f64(0.0), %a, %p")),
        expect=function(
            """
            forall 0, 8 |%i: i64| {
              %set: bool = load %m, %i
              %old: f64 = load %a, %i
              %new: f64 = select %set, f64(0.0), %old
              store %new, %a, %i
            }"""
        ),
    )


def test_a_reduction_takes_the_identity_where_the_mask_is_clear():
    head = '%top: f64 = forall 0, %count <combine=["maximum"]> |%k: i64|'
    result = run_pass(predicate_masks, function(each("%x: f64 = load %a, %p\n yield %x", head) + "\n return %top"))
    assert find(result, "select")[0].operands[2].value == float("-inf")


def test_an_access_elsewhere_runs_only_where_the_mask_is_set():
    result = run_pass(predicate_masks, function(each("store f64(0.0), %a, 7 - %p")))
    assert find(find(result, "if")[0], "store")


def test_a_loop_may_clear_the_element_in_hand():
    assert find(run_pass(predicate_masks, function(each("store false, %m, %p"))), "select")


STAYS = {
    "the rank of a position is used": each("%x: f64 = load %a, %p\n store %x, %out, %k"),
    "the positions are returned": each("store f64(0.0), %a, %p") + "\n return %table",
    "the mask changes first": "store true, %m, 0\n" + each("store f64(0.0), %a, %p"),
    "the loop changes other elements of the mask": each("store false, %m, 7 - %p"),
    "a later loop needs the mask as it was": each("store false, %m, %p") + "\n" + each("store f64(0.0), %a, %p"),
    "the first position is skipped": each("store f64(0.0), %a, %p", "forall 1, %count |%k: i64|"),
    "an array is carried": each(
        "store f64(0.0), %x, %p\n yield %out", "%r: f64[8] = for 0, %count, %a |%k: i64, %x: f64[8]|"
    ),
}


@pytest.mark.parametrize("rest", STAYS.values(), ids=STAYS)
def test_stays_because(rest):
    check_pass(predicate_masks, given=function(rest))
