import pytest

from jitcore.passes.cpu.tune.weigh_transfers import weigh_transfers
from jitcore.utils.machine import Machine
from tests.passes.checking import find, run_pass

THRESHOLD = 76_800  # so that fetching a cache line costs 100, and a round trip 300
LAUNCH, WORK = 3 * THRESHOLD // 2, 400_000


def sweep(k, source, target, work=WORK, row="%i{k}"):
    """Each row of the arrays is one cache line."""
    return f"""forall 0, 40, {work // 40} <threads={THRESHOLD}> |%i{k}: i64| {{
          forall 0, 8 |%j{k}: i64| {{
            %x{k}: i64 = load {source}, {row.format(k=k)}, %j{k}
            store %x{k}, {target}, %i{k}, %j{k}
          }}
        }}"""


def fill(index, extent):
    return f"forall 0, {extent} |%k: i64| {{ store 0, {index} }}"


def weighed(*statements, **options):
    return [(op.attrs["threads"], op.attrs["share"]) for op in threaded(*statements, **options)]


def threaded(*statements, repeats=True, **options):
    body = "\n".join(statements)
    body = f"for 0, 8 |%t: i64| {{\n{body}\n}}" if repeats else body
    text = f'func "f"(%u: i64[40, 8], %v: i64[40, 8], %w: i64[40, 8], %b: i64[8, 8]) {{\n{body}\n}}'
    after = run_pass(weigh_transfers, text, thread_threshold=THRESHOLD, rounds=1, **options)
    return [op for op in find(after, "forall") if "threads" in op.attrs]


def paying(transfers, launch=LAUNCH):
    """The work at which what is left after the transfers, which grow with it, pays for the launch."""
    return round(launch * WORK / (WORK - transfers))


@pytest.mark.parametrize(
    ("index", "extent", "lines"), [("%v, %k, 0", 40, 40), ("%v, 0, %k", 8, 1), ("%u, %k, 0", 40, 40)]
)
def test_a_serial_boundary_costs_the_lines_that_it_touches(index, extent, lines):
    assert weighed(sweep(1, "%u", "%v"), fill(index, extent))[0][0] == paying(300 * lines)


READER = """forall 0, 40 |%k: i64| {
          %z: i64 = load %u, %k, 0
          store %z, %w, %k, 0
        }"""


@pytest.mark.parametrize("neighbour", [fill("%w, %k, 0", 40), READER], ids=["another array", "only read by both"])
def test_nothing_moves(neighbour):
    assert weighed(sweep(1, "%u", "%v"), neighbour)[0][0] == LAUNCH


def test_outside_a_time_loop_all_data_starts_with_the_caller():
    assert weighed(sweep(1, "%u", "%v"), repeats=False)[0][0] == paying(100 * 80, 2 * LAUNCH)


def test_loops_of_one_step_start_at_the_same_size_and_get_as_many_threads():
    (dear, dear_share), (cheap, cheap_share) = weighed(sweep(1, "%u", "%v", 2 * WORK), sweep(2, "%v", "%u"))
    assert (dear, dear_share) == (2 * cheap, 2 * cheap_share) and dear + cheap == 2 * LAUNCH


def test_a_loop_that_is_not_worth_its_barrier_stays_out_of_the_team():
    (dear, _), (cheap, _) = weighed(sweep(1, "%u", "%v"), sweep(2, "%v", "%u", 4000))
    assert dear == paying(300 * 80) and cheap >= LAUNCH


def test_rows_that_the_data_chooses_come_from_other_cores():
    gather = sweep(2, "%v", "%u", row="%r").replace(
        "%x2: i64 =", "%n: i64 = load %w, %i2, 0\n%r: i64 = remainder %n, 40\n%x2: i64 ="
    )
    assert weighed(sweep(1, "%u", "%v"), sweep(2, "%v", "%u"))[0][0] == LAUNCH
    assert weighed(sweep(1, "%u", "%v"), gather)[0][0] > LAUNCH


def test_a_library_call_keeps_all_of_its_result_on_its_core():
    assert weighed("%p: i64[40, 8] = matmul %u, %b", sweep(1, "%u", "%v"))[0][0] == LAUNCH
    assert weighed("%p: i64[40, 8] = matmul %u, %b", sweep(1, "%p", "%v"))[0][0] == paying(300 * 40)


@pytest.mark.parametrize("lines", [8000, 16000])
def test_a_cheap_loop_waits_only_until_its_data_outgrows_the_cache(lines):
    cheap = sweep(1, "%u", "%v", 4000)
    assert weighed(cheap, repeats=False, machine=Machine(l2_bytes=64 * lines))[0][0] == 4000 * lines // 80


@pytest.mark.parametrize(("neighbour", "lingers"), [("", True), ("%p: i64[40, 8] = matmul %u, %b", False)])
def test_workers_linger_unless_a_library_may_want_their_cores(neighbour, lingers):
    assert ("linger" in threaded(sweep(1, "%u", "%v"), neighbour)[0].attrs) == lingers


def test_the_array_that_one_step_makes_is_the_one_that_the_next_reads():
    text = f"""
    func "f"(%first: i64[40, 8], %w: i64[40, 8], %v: i64[40, 8]) {{
      %last: i64[40, 8] = for 0, 8, %first |%t: i64, %u: i64[40, 8]| {{
        {READER}
        %new: i64[40, 8] = alloc
        {sweep(1, "%v", "%new")}
        yield %new
      }}
    }}"""
    after = run_pass(weigh_transfers, text, thread_threshold=THRESHOLD, rounds=1)
    assert find(after, "forall")[1].attrs["threads"] == paying(300 * 40)


def test_two_tiles_that_share_rows_pull_them_back_and_forth():
    tiles = f"""forall 0, 2, {WORK // 2} <threads={THRESHOLD}> |%tile: i64| {{
          %first: i64 = minimum 32*%tile, 8
          forall 0, 32 |%i: i64| {{
            forall 0, 8 |%j: i64| {{ store 0, %v, %first + %i, %j }}
          }}
        }}"""
    assert weighed(tiles)[0][0] == LAUNCH + 600 * 20
