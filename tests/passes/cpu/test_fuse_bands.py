import pytest

from jitcore.passes.cpu.row_tiles.fuse_bands import fuse_bands
from jitcore.utils.machine import Machine
from tests.passes.checking import check_pass, find, run_pass

SMALL = {"band_rows": 2, "thread_threshold": 1}


def stencil(produce="", between="", at="%j + 2", consume="", after="", rows=18):
    return f"""
    func "f"(%a: i64[20], %out: i64[20]) {{
      %t: i64[20] = alloc
      forall 0, 20 |%i: i64| {{
        %x: i64 = load %a, %i
        store %x, %t, %i
        {produce}
      }}
      {between}
      forall 0, {rows} |%j: i64| {{
        %here: i64 = load %t, %j
        %there: i64 = load %t, {at}
        %y: i64 = bitwise_xor %here, %there
        store %y, %out, %j
        {consume}
      }}
      {after}
    }}"""


def test_a_producer_is_computed_for_each_tile_with_the_rows_around_it():
    check_pass(
        fuse_bands,
        given=stencil(),
        expect="""
        func "f"(%a: i64[20], %out: i64[20]) {
          kernel {
            forall 0, 9 |%tile: i64| {
              %t: i64[4] = alloc
              forall 0, 4 |%i: i64| {
                %x: i64 = load %a, 2*%tile + %i
                store %x, %t, %i
              }
              forall 0, 2 |%j: i64| {
                %here: i64 = load %t, %j
                %there: i64 = load %t, %j + 2
                %y: i64 = bitwise_xor %here, %there
                store %y, %out, 2*%tile + %j
              }
            }
          }
        }""",
        **SMALL,
    )


def test_what_does_not_depend_on_the_stages_runs_first():
    result = run_pass(fuse_bands, stencil(between="store 7, %out, 19"), **SMALL)
    assert [op.kind.name for op in result.body.ops] == ["store", "kernel"]


STAYS = {
    "the consumer reads far away": {"at": "19 - %j"},
    "the array is changed in between": {"between": "store 7, %t, 3"},
    "a stage may raise": {"consume": '%ok: bool = less %y, 5\n check %ok <error="ValueError", site=0>'},
    "there are few tiles": {"rows": 9},
}


@pytest.mark.parametrize("changes", STAYS.values(), ids=STAYS)
def test_stays_because(changes):
    check_pass(fuse_bands, given=stencil(**changes), rounds=2, **SMALL)


ONCE = {
    "the array is needed afterwards": {"after": "%z: i64 = load %t, 3\n store %z, %out, 19"},
    "the producer also writes an argument": {"produce": "store 0, %a, %i"},
    "the consumer overwrites what the producer reads": {"consume": "store 0, %a, %j"},
}


@pytest.mark.parametrize("changes", ONCE.values(), ids=ONCE)
def test_no_row_is_computed_twice_if(changes):
    check_pass(fuse_bands, given=stencil(**changes), rounds=2, **SMALL)


def test_updates_in_place_leave_the_seams_to_a_second_pass():
    def update(name, target, source):
        return f"""
      forall 0, 70 |%{name}: i64| {{
        %{name}_low: i64 = load {source}, %{name}
        %{name}_high: i64 = load {source}, %{name} + 2
        %{name}_new: i64 = subtract %{name}_high, %{name}_low
        store %{name}_new, {target}, %{name} + 1
      }}"""

    steps = update("i", "%a", "%b") + update("j", "%b", "%a") + update("k", "%a", "%b")
    result = run_pass(fuse_bands, f'func "f"(%a: i64[72], %b: i64[72]) {{ {steps} }}', rounds=2, **SMALL)
    ((passes,),) = (kernel.body.ops for kernel in result.body.ops)
    assert passes.kind.name == "for" and len(find(passes, "forall")) == 4


def test_arrays_that_fit_the_cache_stay_whole():
    check_pass(fuse_bands, given=stencil(), band_rows=2, rounds=1)


def test_column_sums_take_each_tile_from_the_loop_that_makes_it():
    given = """
    func "f"(%n: i64 in [0, 70], %a: i64[70, 3], %out: i64[3]) {
      %t: i64[70, 3] = alloc
      forall 0, %n |%i: i64| {
        forall 0, 3 |%j: i64| {
          %x: i64 = load %a, %i, %j
          store %x, %t, %i, %j
        }
      }
      forall 0, 3 |%k: i64| {
        %sum: i64 = forall 0, %n <combine=["add"]> |%r: i64| {
          %y: i64 = load %t, %r, %k
          yield %y
        }
        store %sum, %out, %k
      }
    }"""
    result = run_pass(fuse_bands, given, rounds=3, **SMALL)
    assert [op.kind.name for op in result.body.ops] == ["kernel"]


def product(type="f64", depth="5"):
    return f"""
    func "f"(%n: i64 in [1, 5], %x: {type}[7, {depth}], %w: {type}[{depth}, 6]) {{
      %p: {type}[7, 6] = matmul %x, %w
      return %p <site=0>
    }}"""


@pytest.mark.parametrize("vector_bits", [128, 256, 512])
def test_a_small_product_becomes_loops(vector_bits):
    result = run_pass(fuse_bands, product(), exact=False, rounds=1, machine=Machine(vector_bits))
    assert find(result, "multiply_add") and not find(result, "matmul")


@pytest.mark.parametrize("changes", [{"type": "c128"}, {"depth": "%n"}], ids=["complex", "of unknown depth"])
def test_a_product_stays_if_it_is(changes):
    check_pass(fuse_bands, given=product(**changes), exact=False, rounds=1)


def test_a_tile_of_recurrences_has_rows_for_all_lanes():
    given = """
    func "f"(%out: i64[512]) {
      %t: i64[512, 4000] = alloc
      forall 0, 512 |%i: i64| {
        for 0, 4000 |%k: i64| { store %k, %t, %i, %k }
      }
      forall 0, 512 |%j: i64| {
        %last: i64 = load %t, %j, 3999
        store %last, %out, %j
      }
    }"""
    (scratch,) = find(run_pass(fuse_bands, given, rounds=0), "alloc")
    assert [n.value for n in scratch.result.array.shape] == [32, 4000]
