import pytest

from jitcore.passes.cpu.scatters.privatize_scatters import privatize_scatters
from tests.passes.checking import check_pass, find, run_pass


def function(update="add", type="i64", extra="", table="%own", trips="%n"):
    return f"""
    func "f"(%n: i64 in [-1, 31], %keys: i64[31], %x: {type}[31], %given: {type}[2, 2], %out: {type}[31]) {{
      %own: {type}[2, 2] = alloc
      forall 0, 2 |%p: i64| {{
        forall 0, 2 |%q: i64| {{
          %first: {type} = load %given, %p, %q
          store %first, %own, %p, %q
        }}
      }}
      for 0, {trips} |%i: i64| {{
        %key: i64 = load %keys, %i
        %row: i64 = bitwise_and %key, 1
        %column: i64 = remainder %i, 2
        %item: {type} = load %x, %i
        %old: {type} = load {table}, %row, %column
        %new: {type} = {update} %old, %item
        store %new, {table}, %row, %column
        {extra}
      }}
      return %own
    }}"""


CHECK = '%ok: bool = less %i, 20\ncheck %ok <error="IndexError">'
SHARED = {
    "sum": {},
    "difference": {"update": "subtract"},
    "least": {"update": "minimum"},
    "with a store of its own": {"extra": "store %item, %out, %i"},
    "with a check": {"extra": CHECK},
    "with a search": {"extra": '%at: i64 = search %x, %item <side="left">\nstore %at, %out, %i'},
}


@pytest.mark.parametrize("case", SHARED)
def test_chunks_count_in_tables_of_their_own(case):
    result = run_pass(privatize_scatters, function(**SHARED[case]), thread_threshold=1, rounds=4)
    (kernel,) = find(result, "kernel")
    assert len(find(kernel, "alloc")) == 1 and find(find(kernel, "forall")[0], "for")


@pytest.mark.parametrize(("trips", "fastmath"), [("%n", True), ("%n <reduces=true>", False)])
def test_floats_are_reordered_with_leave(trips, fastmath):
    given = function(type="f64", trips=trips)
    result = run_pass(privatize_scatters, given, thread_threshold=1, fastmath=fastmath, exact=False)
    assert len(find(result, "alloc")) == 2


@pytest.mark.parametrize("update", ["minimum", "maximum"])
def test_extrema_of_floats_need_no_leave(update):
    result = run_pass(privatize_scatters, function(type="f64", update=update), thread_threshold=1)
    assert len(find(result, "alloc")) == 2


KEPT = {
    "floats": {"type": "f64"},
    "the order matters": {"update": "left_shift"},
    "the running total is used": {"extra": "store %new, %out, %i"},
    "the table is read": {"extra": "%seen: i64 = load %own, 0, 0\nstore %seen, %out, %i"},
    "the table is also overwritten": {"extra": "store %item, %own, 0, %row"},
    "the caller sees the table": {"table": "%given"},
    "the caller sees writes before an error": {"extra": f"store %item, %out, %i\n{CHECK}"},
    "too few updates": {"trips": 9},
}


@pytest.mark.parametrize("reason", KEPT)
def test_the_loop_stays_serial(reason):
    check_pass(privatize_scatters, given=function(**KEPT[reason]), thread_threshold=1, rounds=1)
