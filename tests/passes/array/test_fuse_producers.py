import pytest

from jitcore.passes.array.fuse_producers import fuse_producers
from tests.passes.checking import check_pass, find, run_pass

EXPONENTIALS = """
  %t: f64[4] = map |%i: i64| {
    %x: f64 = load %a, %i
    %y: f64 = exp %x
    yield %y
  }"""
COPY = "%r: f64[4] = map |%i: i64| { %v: f64 = load %t, %i\n yield %v }\n return %r"


def function(*parts):
    return 'func "f"(%a: f64[4], %b: f64[4], %at: i64[9]) <overlaps=[[0, 1]]> {\n' + "\n".join(parts) + "\n}"


def test_an_element_is_computed_where_it_is_read():
    check_pass(
        fuse_producers,
        given=function(EXPONENTIALS, COPY.replace("%t, %i", "%t, 3 - %i")),
        expect=function(
            """
            %r: f64[4] = map |%i: i64| {
              %x: f64 = load %a, 3 - %i
              %y: f64 = exp %x
              yield %y
            }
            return %r"""
        ),
    )


def test_an_assignment_may_absorb_a_producer_that_reads_its_target():
    assign = "assign %a, 4 <distinct=true> |%i: i64| { %v: f64 = load %t, 3 - %i\n yield %v, %i }"
    assert not find(run_pass(fuse_producers, function(EXPONENTIALS, assign)), "map")


BROADCAST = "%r: f64[50, 4] = map |%i: i64, %j: i64| { %v: f64 = load %t, %j\n yield %v }\n return %r"


def test_a_cheap_element_is_recomputed_across_a_broadcast():
    result = run_pass(fuse_producers, function(EXPONENTIALS.replace("exp", "negative"), BROADCAST))
    assert len(find(result, "map")) == 1


STAYS = {
    "it would be recomputed across a broadcast": BROADCAST,
    "it would be recomputed by a gather": """
        %r: f64[9] = map |%i: i64| {
          %k: i64 = load %at, %i
          %j: i64 = bitwise_and %k, 3
          %v: f64 = load %t, %j
          yield %v
        }
        return %r""",
    "its input is written first": "store f64(1.0), %a, 2\n" + COPY,
    "an overlapping argument is written first": "store f64(1.0), %b, 2\n" + COPY,
    "its reader writes first": "forall 0, 1 |%i: i64| { store f64(1.0), %a, 0\n %v: f64 = load %t, %i\n return %v }",
    "it is written itself": "store f64(1.0), %t, 2\n" + COPY,
    "it is returned": "%v: f64 = load %t, 0\n return %v, %t",
    "it is searched": '%k: i64 = search %t, f64(1.0) <side="left">\n return %k',
}


@pytest.mark.parametrize("rest", STAYS.values(), ids=STAYS)
def test_stays_because(rest):
    result = run_pass(fuse_producers, function(EXPONENTIALS, rest))
    assert find(result, "exp") == find(result.body.ops[0], "exp") and result.body.ops[0].result.array.rank == 1
    assert any(result.body.ops[0].result in op.operands for op in result.body.walk())


@pytest.mark.parametrize(("terms", "index", "maps"), [(3, "%i", 1), (200, "%i", 2), (200, "0", 1)])
def test_a_long_filter_is_not_computed_at_a_position_that_a_branch_chooses(terms, index, maps):
    sums = f"""
        %t: f64[4] = map |%i: i64| {{
          %sum: f64 = for 0, {terms}, f64(0.0) |%k: i64, %so_far: f64| {{
            %x: f64 = load %a, {index}
            %next: f64 = add %so_far, %x
            yield %next
          }}
          yield %sum
        }}"""
    padded = """
        %r: f64[6] = map |%i: i64| {
          %inside: bool = within %i, 4
          %j: i64 = if %inside { yield %i } { yield 3 }
          %v: f64 = load %t, %j
          yield %v
        }
        return %r"""
    assert len(find(run_pass(fuse_producers, function(sums, padded)), "map")) == maps


def test_a_producer_that_may_raise_runs_in_full():
    check_pass(
        fuse_producers,
        given=function(
            """
            %t: i64[9] = map |%i: i64| {
              %k: i64 = load %at, %i
              %ok: bool = within %k, 4
              check %ok <error="IndexError">
              yield %k
            }
            %first: i64 = load %t, 0
            return %first"""
        ),
    )


@pytest.mark.parametrize(("source", "maps"), [("%u, -%i + 3", 1), ("%u, %i", 0), ("%v, -%i + 3", 0)])
def test_a_stencil_is_stored_before_a_mask_writes_it_back(source, maps):
    given = f"""
    func "f"(%u: i64[4], %v: i64[4], %mask: bool[4]) {{
      %t: i64[4] = map |%i: i64| {{
        %x: i64 = load {source}
        %y: i64 = bitwise_xor %x, 5
        %z: i64 = gcd %y, 12
        yield %z
      }}
      %count: i64 in [0, 4] = forall 0, 4 <combine=["add"]> |%j: i64| {{
        %set: bool = load %mask, %j
        %one: i64 = cast %set <to="int64">
        yield %one
      }}
      %at: i64[%count, 1] = nonzero %mask, %count
      assign %u, %count <distinct=true> |%k: i64| {{
        %p: i64 = load %at, %k, 0
        %new: i64 = load %t, %p
        yield %new, %p
      }}
    }}"""
    assert len(find(run_pass(fuse_producers, given), "map")) == maps
