import numpy as np
import pytest

from jitcore.passes.cpu.tune.group_stores import group_stores
from tests.passes.checking import check_pass
from tests.support.compare import Tolerance
from tests.support.forced import assert_forced_matches


def function(body):
    return f"""
    func "f"(%a: i64[5], %out: i64[5, 3]) {{
      forall 0, 5 |%i: i64| {{
        {body}
      }}
    }}"""


def test_stores_move_to_the_last_of_them_in_order():
    check_pass(
        group_stores,
        given=function("store 7, %out, %i, 1\n %x: i64 = load %a, %i\n store %x, %out, %i, 0"),
        expect=function("%x: i64 = load %a, %i\n store %x, %out, %i, 0\n store 7, %out, %i, 1"),
    )


STAYS = {
    "the array is read in between": "store 7, %out, %i, 1\n %x: i64 = load %out, %i, 1\n store %x, %out, %i, 0",
    "they leave a gap": "store 7, %out, %i, 2\n store 8, %out, %i, 0",
    "one element is stored twice": "store 7, %out, %i, 1\n store 8, %out, %i, 0\n store 9, %out, %i, 0",
    "a check may fail in between": """store 7, %out, %i, 1
        %ok: bool = less %i, 3
        check %ok <error="ValueError", site=0>
        store 8, %out, %i, 0""",
}


@pytest.mark.parametrize("body", STAYS.values(), ids=STAYS)
def test_stays_because(body):
    check_pass(group_stores, given=function(body), rounds=1)


@pytest.mark.parametrize(
    ("dtype", "channels"), [("?", 2), ("u1", 3), ("i2", 4), ("f4", 3), ("f8", 2), ("f8", 4), ("c8", 3)]
)
def test_interleaved_stores_agree_with_numpy(dtype, channels):
    def shuffle(image, wider):
        wider[:, :-1] = image[:, ::-1]
        image[:] = np.roll(image, 1, axis=1)
        return image[:, ::-1].copy()

    image = np.random.default_rng(0).integers(0, 2 if dtype == "?" else 99, (149, channels)).astype(dtype)
    assert_forced_matches(shuffle, image, np.ones((149, channels + 1), dtype), tolerance=Tolerance.EXACT)
