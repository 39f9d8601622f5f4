import pytest

from jitcore.passes.array.updates_to_maps import updates_to_maps
from tests.passes.checking import check_pass, find, run_pass


def function(before="", extent="40", index="%i", attrs="<distinct=true>", inside="", target="%y", returned="%y"):
    return f"""
    func "f"(%x: f64[40], %c: bool) {{
      %y: f64[40] = map |%i: i64| {{
        %v: f64 = load %x, %i
        yield %v
      }}
      {before}
      assign {target}, {extent} {attrs} |%i: i64| {{
        {inside}
        %v: f64 = load %y, %i
        %w: f64 = negative %v
        yield %w, {index}
      }}
      return {returned}
    }}"""


@pytest.mark.parametrize(("extent", "index"), [("40", "%i"), ("38", "%i + 1")], ids=["whole", "interior"])
def test_an_update_of_a_temporary_becomes_a_new_array(extent, index):
    result = run_pass(updates_to_maps, function(extent=extent, index=index))
    assert not find(result, "assign")
    assert find(result, "return")[0].operands == find(result, "map")[1].results


STAYS = {
    "an argument": {"target": "%x"},
    "a view is alive": {"before": "%half: f64[20] = view %y |%j: i64| { yield %j }", "returned": "%half"},
    "it has another name": {"before": "%z: f64[40] = if %c { yield %y } { yield %x }", "returned": "%z"},
    "a small part": {"extent": "3"},
    "reversed": {"index": "39 - %i"},
    "indices may repeat": {"attrs": ""},
    "it may raise": {"inside": 'check %c <error="ValueError">'},
}


@pytest.mark.parametrize("changes", STAYS.values(), ids=STAYS)
def test_stays_an_update(changes):
    check_pass(updates_to_maps, given=function(**changes))
