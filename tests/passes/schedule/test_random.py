"""Whatever steps are drawn, each is refused or the answer is NumPy's."""

import dataclasses
import random

import pytest

from jitcore.api.jitted import Jitted
from jitcore.passes.options import Options
from jitcore.settings import Settings
from tests.passes.schedule.programs import PROGRAMS
from tests.passes.schedule.random_steps import random_schedule
from tests.support.compare import Tolerance, assert_same_call
from tests.support.forced import thread_count

VERBS = "split split merge reorder reorder compute_at unroll jam stage partition split_quotient vectorize parallel"
INEXACT = ("downsample", "softmax")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_random_schedule_gives_numpys_answer(name, seed):
    fn, arguments = PROGRAMS[name]
    settings = Settings(strict=True, size_optimizations=seed % 3 > 0, cache=False, options=Options(thread_threshold=1))
    schedule, refusals = random_schedule(random.Random(f"{name}{seed}"), fn, arguments(), settings, VERBS.split())
    assert all("cannot apply" in refusal and "programs.py" in refusal for refusal in refusals)
    print(schedule)
    settings = dataclasses.replace(settings, options=Options(schedule=schedule, thread_threshold=1))
    with thread_count(3):
        assert_same_call(Jitted(fn, settings), fn, arguments, Tolerance.TIGHT if name in INEXACT else Tolerance.EXACT)
