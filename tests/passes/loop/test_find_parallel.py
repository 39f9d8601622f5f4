import pytest

from jitcore.passes.loop.find_parallel import find_parallel
from tests.passes.checking import check_pass, find, run_pass


def loop(body, kind="for"):
    return f"""
    func "f"(%a: i64[40], %b: i64[40], %at: i64[4], %grid: i64[5, 5], %k: i64 in [0, 3]) <overlaps=[[0, 1]]> {{
      %halves: i32[5, 10] = reinterpret %grid <rows=true>
      {kind} 0, 4 |%i: i64| {{
        {body}
      }}
    }}"""


def move(source, target):
    return f"%x: i64 = load {source}\n store %x, {target}"


def fields(source, target):
    """Reads half of an element of the grid, and writes a whole one."""
    return f"%half: i32 = load %halves, {source}\n store %i, %grid, {target}"


INDEPENDENT = {
    "fields of one record": fields("%i, %k", "%i, 0"),
    "fields that lie apart": fields("%k, 2", "%i, 0"),
    "the same element": move("%a, %i", "%a, %i"),
    "odd and even elements": move("%a, 2*%i + 3", "%a, 2*%i"),
    "separate halves": move("%a, %i", "%a, %i + 4"),
    "a row each": move("%grid, %i, %k", "%grid, %i, 0"),
    "a flattened row each": "for 0, 5 |%j: i64| { store %j, %a, 5*%i + %j }",
    "scratch of its own": "%t: i64[1] = alloc\n store %i, %t, 0\n" + move("%t, 0", "%a, %i"),
}
DEPENDENT = {
    "fields that share bytes": fields("%k, 1", "%i, 0"),
    "the element before": move("%a, %i", "%a, %i + 1"),
    "the element after": move("%a, %i + 1", "%a, %i"),
    "halves that touch": move("%a, %i", "%a, %i + 3"),
    "an unknown distance": move("%a, %i + %k", "%a, %i"),
    "a step that may be zero": "store %i, %a, %k*%i",
    "one element": "store %i, %a, 0",
    "the transposed element": move("%grid, %k, %i", "%grid, %i, %k"),
    "flattened rows that overlap": "for 0, 6 |%j: i64| { store %j, %a, 5*%i + %j }",
    "an overlapping argument": move("%a, %i", "%b, %i"),
    "a scatter": "%j: i64 = load %at, %i\n %bin: i64 = bitwise_and %j, 3\n store %i, %a, %bin",
    "a view that moves": """
        %rest: i64[40 - %i] = view %a |%j: i64| { yield %i + %j }
        %r: u64[40 - %i] = reinterpret %rest
        %x: u64 = load %r, 2*%i
        store %x, %r, 2*%i + 3""",
    "a check beside a write that the caller sees": """
        %j: i64 = load %at, %i
        %ok: bool = within %j, 40
        check %ok <error="IndexError">
        store %j, %a, %i""",
    "an early return": "%j: i64 = load %at, %i\n %hit: bool = equal %j, 1\n if %hit { return %i } { }",
}


@pytest.mark.parametrize("body", INDEPENDENT.values(), ids=INDEPENDENT)
def test_parallel(body):
    *_, outer = run_pass(find_parallel, loop(body)).body.ops
    assert outer.kind.name == "forall"


@pytest.mark.parametrize("body", DEPENDENT.values(), ids=DEPENDENT)
def test_serial(body):
    *_, outer = run_pass(find_parallel, loop(body)).body.ops
    assert outer.kind.name == "for" and outer.attrs["serial"]


def accumulation(type, body):
    return f"""
    func "f"(%a: {type}[6], %out: {type}[6], %start: {type}) {{
      %r: {type} = for 0, 6, %start |%i: i64, %total: {type}| {{
        %x: {type} = load %a, %i
        {body}
        yield %next
      }}
      return %r
    }}"""


def test_an_integer_sum_becomes_a_reduction():
    check_pass(
        find_parallel,
        given=accumulation("i64", "%next: i64 = add %total, %x"),
        expect="""
        func "f"(%a: i64[6], %out: i64[6], %start: i64) {
          %sum: i64 = forall 0, 6 <combine=["add"]> |%i: i64| {
            %x: i64 = load %a, %i
            yield %x
          }
          %r: i64 = add %start, %sum
          return %r
        }""",
    )


def test_a_conditional_maximum_becomes_a_reduction():
    body = "%c: bool = less %x, 4\n %m: i64 = maximum %total, %x\n %next: i64 = select %c, %m, %total"
    (reduction,) = find(run_pass(find_parallel, accumulation("i64", body)), "forall")
    assert reduction.attrs["combine"] == ("maximum",)


@pytest.mark.parametrize("fastmath", [False, True])
def test_a_float_sum_keeps_its_order_without_fastmath(fastmath):
    given = accumulation("f64", "%next: f64 = add %total, %x")
    assert bool(find(run_pass(find_parallel, given, fastmath=fastmath, exact=not fastmath), "forall")) == fastmath


NOT_REDUCTIONS = {
    "a running sum is stored": "%next: i64 = add %total, %x\n store %next, %out, %i",
    "two combiners": "%m: i64 = maximum %total, %x\n %next: i64 = add %m, %x",
    "the total is used twice": "%next: i64 = add %total, %total",
    "the total is subtracted": "%next: i64 = subtract %x, %total",
    "the total is reset": "%c: bool = less %x, 2\n %s: i64 = add %total, %x\n %next: i64 = select %c, 0, %s",
    "the total decides": "%c: bool = less %total, 4\n %s: i64 = add %total, %x\n %next: i64 = select %c, %s, %total",
}


@pytest.mark.parametrize("body", NOT_REDUCTIONS.values(), ids=NOT_REDUCTIONS)
def test_not_a_reduction(body):
    check_pass(find_parallel, given=accumulation("i64", body))
