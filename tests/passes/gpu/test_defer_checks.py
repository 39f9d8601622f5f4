import re

import pytest

from jitcore.passes.gpu.placement.defer_checks import defer_checks
from tests.passes.checking import check_pass

CHECK, STORE = 'check %p <error="IndexError">', "store %i, %a, %i"


def launch(body, mark=""):
    attrs = f", {mark}=true" if mark else ""
    return f"kernel <device=true> {{ launch 1 <threads=32{attrs}> |%block: i64, %i: i64| {{ {body} }} }}"


CASES = {
    "the next launch is queued first": [launch(CHECK, "deferred"), "%t: i64[9] = alloc", launch(STORE, "guarded")],
    "only one is": [launch(CHECK, "deferred"), launch(STORE, "guarded"), launch(STORE)],
    "the next may fail too": [launch(CHECK), launch(CHECK)],
    "the host writes in between": [launch(CHECK), "store 1, %a, 0", launch(STORE)],
    "the host reads what the next writes": [
        "%m: i64[32] = alloc <stack=true, mailbox=0>",
        launch(CHECK),
        launch("store %i, %m, %i"),
    ],
}


@pytest.mark.parametrize("steps", CASES.values(), ids=CASES)
def test_marks(steps):
    expect = 'func "f"(%a: i64[32], %p: bool) {\n' + "\n".join(steps) + "\n}"
    check_pass(defer_checks, given=re.sub(", (deferred|guarded)=true", "", expect), expect=expect, rounds=1)
