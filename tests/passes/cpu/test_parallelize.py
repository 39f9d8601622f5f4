import pytest

from jitcore.passes.cpu.autoschedule.parallelize import parallelize
from tests.passes.checking import check_pass, find, on_kernels, run_pass

PASS = on_kernels(parallelize)

NEST = """
func "f"(%n: i64 in [-1, 4], %m: i64 in [-1, 3], %out: i64[4, 3, 5]) {
  forall 0, %n |%i: i64| {
    forall 1, %m |%j: i64| {
      forall 0, 5 |%k: i64| { store 100*%i + 10*%j + %k, %out, %i, %j, %k }
    }
  }
}"""


def threaded(function):
    return [loop for loop in find(function, "forall") if "threads" in loop.attrs]


def test_short_outer_loops_are_shared_as_one():
    result = run_pass(PASS, NEST, thread_threshold=1, rounds=20)
    assert threaded(result) == find(result, "forall")[:1] and len(find(result, "forall")) == 2


def test_little_work_stays_on_one_thread():
    check_pass(PASS, given=NEST)


def test_a_serial_loop_is_never_shared():
    check_pass(PASS, given=NEST.replace("forall", "for"), thread_threshold=1)


@pytest.mark.parametrize("attrs", ["", ", lanes=4, width=4"])
def test_a_reduction_is_cut_into_chunks_that_are_combined_in_order(attrs):
    result = run_pass(
        PASS,
        f"""
        func "f"(%n: i64 in [-1, 300], %a: i64[300]) {{
          %sum: i64, %best: i64, %at: i64 = forall 0, %n <combine=["add", "argmax"]{attrs}> |%i: i64| {{
            %x: i64 = load %a, %i
            yield %x, %x, %i
          }}
          return %sum, %at
        }}""",
        thread_threshold=1,
        rounds=4,
    )
    (chunks,) = threaded(result)
    assert not chunks.results


@pytest.mark.parametrize(("shape", "index", "shared"), [("9, 8", "%j, %i", 1), ("8, 9", "%i, %j", 0)])
def test_threads_do_not_fill_the_same_cache_lines(shape, index, shared):
    given = f"""
    func "f"(%out: i64[{shape}]) {{
      forall 0, 8 |%i: i64| {{
        forall 0, 9 |%j: i64| {{ store %i + %j, %out, {index} }}
      }}
    }}"""
    result = run_pass(PASS, given, thread_threshold=1, rounds=1)
    assert threaded(result) == [find(result, "forall")[shared]]
