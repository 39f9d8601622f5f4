import pytest

from jitcore.passes.cpu.tune.weigh_transfers import weigh_transfers
from tests.passes.checking import check_pass, find, run_pass

THRESHOLD = 1280  # so that moving a cache line costs 10
LAUNCH = 4 * THRESHOLD  # in a time loop


def time_loop(neighbour, threads=LAUNCH):
    """Each row of the arrays is one cache line."""
    return f"""
    func "f"(%u: i64[4, 8], %v: i64[4, 8], %other: i64[4, 8]) {{
      for 0, 2 |%t: i64| {{
        forall 0, 4, 1000 <threads={threads}> |%i: i64| {{
          forall 0, 8 |%j: i64| {{
            %x: i64 = load %u, %i, %j
            %y: i64 = multiply %x, %x
            store %y, %v, %i, %j
          }}
        }}
        {neighbour}
      }}
    }}"""


def fill(index, extent):
    return f"""forall 0, {extent} |%k: i64| {{
          store 0, {index}
        }}"""


@pytest.mark.parametrize(("index", "extent", "lines"), [("%v, %k, 0", 4, 4), ("%v, 0, %k", 8, 1), ("%u, %k, 0", 4, 4)])
def test_a_serial_boundary_costs_the_lines_that_it_touches(index, extent, lines):
    given, expect = (time_loop(fill(index, extent), threads) for threads in (LAUNCH, LAUNCH + 10 * lines))
    check_pass(weigh_transfers, given=given, expect=expect, thread_threshold=THRESHOLD, rounds=1)


READER = """forall 0, 4 |%k: i64| {
          %z: i64 = load %u, %k, 0
          store %z, %other, %k, 0
        }"""


@pytest.mark.parametrize("neighbour", [fill("%other, %k, 0", 4), READER], ids=["another array", "only read by both"])
def test_nothing_moves(neighbour):
    check_pass(weigh_transfers, given=time_loop(neighbour), thread_threshold=THRESHOLD, rounds=1)


def test_a_dear_loop_waits_for_a_cheap_one_no_longer_than_the_transfers_cost():
    cheap = fill("%v, %k, 0", f"4, 50 <threads={LAUNCH}>")
    given, expect = time_loop(cheap), time_loop(cheap, LAUNCH + 40)
    check_pass(weigh_transfers, given=given, expect=expect, thread_threshold=THRESHOLD, rounds=1)


def test_loops_of_equal_work_are_threaded_together():
    twin = f"""forall 0, 4, 1000 <threads={LAUNCH}> |%k: i64| {{
          forall 0, 8 |%l: i64| {{
            %z: i64 = load %v, %k, %l
            %w: i64 = multiply %z, %z
            store %w, %u, %k, %l
          }}
        }}"""
    check_pass(weigh_transfers, given=time_loop(twin), thread_threshold=THRESHOLD, rounds=1)


def test_a_library_call_keeps_all_of_its_result_on_its_core():
    text = """
    func "f"(%a: i64[4, 8], %b: i64[8, 8]) {{
      %p: i64[4, 8] = matmul %a, %b
      forall 0, 4, 1000 <threads={}> |%i: i64| {{
        store 0, %p, %i, 0
      }}
      return %p
    }}"""
    given, expect = text.format(THRESHOLD), text.format(THRESHOLD + 40)
    check_pass(weigh_transfers, given=given, expect=expect, thread_threshold=THRESHOLD, rounds=1)


def test_a_loop_between_a_serial_and_a_threaded_one_moves_its_data_either_way():
    dear = fill("%u, %k, 0", f"4, 1000000 <threads={LAUNCH}>").replace("%k", "%m")
    after = run_pass(weigh_transfers, time_loop(fill("%v, %k, 0", 4) + "\n" + dear), thread_threshold=THRESHOLD)
    assert find(after, "forall")[0].attrs["threads"] == LAUNCH


def test_the_array_that_one_step_makes_is_the_one_that_the_next_reads():
    text = """
    func "f"(%first: i64[4, 8], %edge: i64[4]) {{
      %last: i64[4, 8] = for 0, 2, %first |%t: i64, %old: i64[4, 8]| {{
        forall 0, 4 |%k: i64| {{
          %x: i64 = load %old, %k, 0
          store %x, %edge, %k
        }}
        %new: i64[4, 8] = alloc
        forall 0, 4, 1000 <threads={}> |%i: i64| {{
          forall 0, 8 |%j: i64| {{ store %t, %new, %i, %j }}
        }}
        yield %new
      }}
    }}"""
    given, expect = text.format(THRESHOLD), text.format(LAUNCH + 40)
    check_pass(weigh_transfers, given=given, expect=expect, thread_threshold=THRESHOLD, rounds=1)
