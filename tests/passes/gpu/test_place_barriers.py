import re

import pytest

from jitcore.passes.gpu.persistence.place_barriers import place_barriers
from tests.passes.checking import check_pass

GRID, BLOCK = 'sync <among="grid">', 'sync <among="block">'


def copy(source, target, *, solo=False, check=""):
    return f"""launch {1 if solo else 3} <threads=32{", solo=true" * solo}> |%block: i64, %i: i64| {{
      {check}
      %x: i64 = load {source}, %i
      store %x, {target}, %i
    }}"""


def loop(*steps):
    return "for 0, 2 |%t: i64| {\n" + "\n".join(steps) + "\n}"


CASES = {
    "a read after a write": [copy("%a", "%b"), GRID, copy("%b", "%c")],
    "a write after a read": [copy("%a", "%b"), GRID, copy("%c", "%a")],
    "independent launches": [copy("%a", "%b"), copy("%a", "%c")],
    "one barrier serves two": [copy("%a", "%b"), GRID, copy("%b", "%c"), copy("%b", "%a")],
    "the iteration before": [loop(GRID, copy("%a", "%b"), GRID, copy("%b", "%a"))],
    "small launches": [copy("%a", "%b", solo=True), BLOCK, copy("%b", "%c", solo=True), GRID, copy("%b", "%a")],
    "a small one after a large one": [copy("%a", "%b"), GRID, copy("%b", "%c", solo=True)],
    "an element that is only stored": ["%y: i64 = load %a, 0", BLOCK, "store %y, %a, 1"],
    "an element that all need": ["%y: i64 = load %a, 0", "%z: i64 = bitwise_and %y, 1", GRID, "store %y, %a, %z"],
    "a branch that may not run": [copy("%a", "%b"), "if %p {", GRID, copy("%b", "%c"), "} {}", GRID, copy("%b", "%a")],
    "a launch that may fail": [copy("%a", "%b", check='check %p <error="IndexError">'), GRID, copy("%b", "%c")],
    "a buffer that is chosen": [
        "%d: i64[32] = if %p { yield %a } { yield %b }",
        copy("%c", "%d"),
        GRID,
        copy("%b", "%a"),
    ],
}


@pytest.mark.parametrize("steps", CASES.values(), ids=CASES)
def test_barriers(steps):
    """The pass is given the same text without its barriers and marks."""
    body = "\n".join(steps)
    expect = (
        f'func "f"(%a: i64[32], %b: i64[32], %c: i64[32], %p: bool) {{ persistent 2, 9 <threads=64> {{\n{body}\n}} }}'
    )
    check_pass(place_barriers, given=re.sub(r"(?m)^sync .*$|, solo=true", "", expect), expect=expect, rounds=1)
