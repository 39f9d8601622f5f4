import pytest

from jitcore.ir.text.parser import parse_function
from jitcore.ir.text.printer import format_function
from tests.passes.checking import check_pass, find, run_pass
from tests.passes.schedule.checking import assert_refused, steps


def function(body):
    arrays = "%a: i64[7, 9], %out: i64[7, 9], %v: f64[9], %big: i64[64, 64]"
    return f'func "f"(%n: i64 in [-1, 7], %m: i64 in [-1, 8], {arrays}, %c: bool, %d: bool) {{\n{body}\n}}'


def nest(body="%x: i64 = load %a, %i, %j\n store %x + %j, %out, %i, %j", i="forall 0, %n", j="forall 1, %m", before=""):
    return function(f"kernel {{ {i} |%i: i64| {{ {before}\n {j} |%j: i64| {{\n {body}\n }}\n }} }}")


def stencil(at, i="for 1, 6", j="for 1, 8"):
    return nest(f"%x: i64 = load %out, {at}\n %y: i64 = bitwise_xor %x, 3*%i + %j\n store %y, %out, %i, %j", i, j)


def reduction(combine="add", results="%{}: i64", items="%x"):
    inner, outer = (results.format(name, name) for name in "st")
    names = [", ".join(part.partition(":")[0] for part in text.split(", ")) for text in (inner, outer)]
    return function(f"""
      {outer} = forall 0, %n <combine=["{combine}"]> |%i: i64| {{
        {inner} = forall 0, %m <combine=["{combine}"]> |%j: i64| {{
          %x: i64 = load %a, %i, %j
          yield {items}
        }}
        yield {names[0]}
      }}
      return {names[1]}""")


ARGMAX = reduction("argmax", "%{}: i64, %{}p: i64", "%x, 9*%i + %j")
ORDERED_SUM = function("""
  %s: f64 = for 0, %m, f64(0.0) |%i: i64, %t: f64| {
    %x: f64 = load %v, %i
    %u: f64 = add %t, %x
    yield %u
  }
  return %s""")
ROWS = function("""
  forall 0, %n |%i: i64| {
    %s: i64 = for 0, %m, 1 |%j: i64, %t: i64| {
      %x: i64 = load %a, %i, %j
      %y: i64 = load %a, 0, %j
      %p: i64 = multiply %t, %x
      %u: i64 = add %p, %y
      yield %u
    }
    store %s, %out, %i, 0
  }""")
TWO_ERRORS = nest('check %c <error="ValueError">\n check %d <error="IndexError">')
IN_PLACE = nest("%x: i64 = load %out, %i, %j\n %y: i64 = negative %x\n store %y, %out, %i, %j")
EDGES = function("""
  forall 0, %m |%i: i64| {
    %w: bool = within %i - 2, 5
    %l: bool = likely %w
    %x: i64 = select %l, 1, 2
    store %x, %out, 0, %i
  }""")


def pipeline(producer="%y: i64 = multiply %x, %x", between="", after="", array="%t: i64[7, 9] = alloc", rows="forall"):
    return function(f"""
      {array}
      kernel {{ {rows} 0, 7 |%p: i64| {{
        forall 0, 9 |%q: i64| {{
          %x: i64 = load %a, %p, %q
          {producer}
          store %y, %t, %p, %q
        }}
      }} }}
      {between}
      forall 1, %n |%i: i64| {{
        forall 0, 8 |%j: i64| {{
          %up: i64 = load %t, %i - 1, %j
          %right: i64 = load %t, %i, %j + 1
          %sum: i64 = add %up, %right
          store %sum, %out, %i, %j
        }}
      }}
      {after}""")


def test_split_leaves_a_shorter_last_run():
    check_pass(
        steps("split i 4"),
        given=function("forall 1, %m |%i: i64| { store %i, %out, 0, %i }"),
        expect=function("""
          %runs: i64 = floor_divide %m + 2, 4
          forall 0, %runs |%o: i64| {
            %length: i64 = minimum 4, %m - 4*%o - 1
            forall 0, %length |%i: i64| { store 4*%o + %i + 1, %out, 0, 4*%o + %i + 1 }
          }"""),
    )


def test_split_survives_bounds_that_are_too_far_apart_to_subtract():
    run_pass(
        steps("split i 4; unroll i.inner 2"),
        """func "f"(%n: i64 in [-9223372036854775808, 9], %out: i64[9]) {
          for 3, %n |%i: i64| { store %i, %out, %i }
        }""",
        rounds=2,
    )


def test_merge_divides_where_the_rows_are_not_one():
    check_pass(
        steps("merge i j"),
        given=nest("store %j, %out, %i, %j", "forall 0, 7", "for 1, 4"),
        expect=function("""
          for 0, 21 |%k: i64| {
            %i: i64 = floor_divide %k, 3
            store %k - 3*%i + 1, %out, %i, %k - 3*%i + 1
          }"""),
    )


def test_reorder_moves_a_load_to_where_it_is_invariant():
    given = nest(
        "%y: i64 = load %a, 0, %j\n store %x + %y, %out, %i, %j", "forall 0, 7", before="%x: i64 = load %a, %i, 0"
    )
    check_pass(
        steps("reorder j i"),
        given=given,
        expect=function("""
          forall 1, %m |%j: i64| {
            %y: i64 = load %a, 0, %j
            forall 0, 7 |%i: i64| {
              %x: i64 = load %a, %i, 0
              store %x + %y, %out, %i, %j
            }
          }"""),
    )


@pytest.mark.parametrize(
    ("at", "inner", "kinds"),
    [
        ("%i - 1, %j", "forall 1, 8", ["forall", "for"]),
        ("%i - 1, %j - 1", "forall 1, 8", ["for", "forall"]),
        ("%i, %j - 1", "for 1, 8", ["for", "forall"]),
    ],
)
def test_after_reorder_a_loop_is_serial_if_it_carries_a_dependence(at, inner, kinds):
    result = run_pass(steps("reorder j i"), stencil(at, j=inner))
    assert [op.kind.name for op in result.body.walk() if op.kind.is_loop] == kinds


def test_unroll_keeps_the_order_of_a_float_sum():
    check_pass(
        steps("unroll i 2"),
        given=ORDERED_SUM,
        expect=function("""
          %count: i64 = maximum %m, 0
          %pairs: i64 = floor_divide %count, 2
          %most: f64 = for 0, %pairs, f64(0.0) |%k: i64, %t: f64| {
            %x: f64 = load %v, 2*%k
            %u: f64 = add %t, %x
            %y: f64 = load %v, 2*%k + 1
            %w: f64 = add %u, %y
            yield %w
          }
          %s: f64 = for 2*%pairs, %m, %most |%i: i64, %t2: f64| {
            %z: f64 = load %v, %i
            %u2: f64 = add %t2, %z
            yield %u2
          }
          return %s"""),
    )


def test_unroll_without_a_count_leaves_no_loop():
    check_pass(
        steps("unroll j"),
        given=nest("store %j, %out, %i, %j", j="forall 1, 3"),
        expect=function("forall 0, %n |%i: i64| { store 1, %out, %i, 1\n store 2, %out, %i, 2 }"),
    )


def test_jam_shares_a_serial_loop_and_its_common_load():
    (loop,) = find(run_pass(steps("jam i 3"), ROWS), "for")
    assert len(loop.results) == 3 and len(find(loop, "load")) == 4


def test_jam_does_not_repeat_an_update():
    assert len(find(run_pass(steps("jam i 3"), IN_PLACE), "forall")) == 4


def test_compute_at_computes_the_rows_that_an_iteration_reads():
    check_pass(
        steps("compute_at a i"),
        given=pipeline(),
        expect=function("""
          forall 1, %n |%i: i64| {
            %t: i64[2, 9] = alloc
            forall %i - 1, %i + 1 |%p: i64| {
              forall 0, 9 |%q: i64| {
                %x: i64 = load %a, %p, %q
                %y: i64 = multiply %x, %x
                store %y, %t, %p - %i + 1, %q
              }
            }
            forall 0, 8 |%j: i64| {
              %up: i64 = load %t, 0, %j
              %right: i64 = load %t, 1, %j + 1
              %sum: i64 = add %up, %right
              store %sum, %out, %i, %j
            }
          }"""),
    )


def test_compute_at_a_tile_needs_scratch_of_a_fixed_size():
    tile = "split i 2; split j 3; reorder j.outer i.inner; compute_at a j.outer; vectorize a.j 4"
    (scratch,) = find(run_pass(steps(tile), pipeline()), "alloc")
    assert [n.value for n in scratch.result.array.shape] == [3, 4]


def test_stage_copies_a_tile_along_its_rows():
    check_pass(
        steps("stage i j"),
        given=nest("%x: i64 = load %big, %j, %i\n store %x, %out, %i, %j", "forall 0, 7", "forall 1, 9"),
        expect=function("""
          %t: i64[8, 7] = alloc
          forall 1, 9 |%q: i64| {
            forall 0, 7 |%p: i64| { %y: i64 = load %big, %q, %p\n store %y, %t, %q - 1, %p }
          }
          forall 0, 7 |%i: i64| {
            forall 1, 9 |%j: i64| { %x: i64 = load %t, %j - 1, %i\n store %x, %out, %i, %j }
          }"""),
    )


def test_vectorize_and_parallel_mark_the_loops_that_they_name():
    outer, inner = find(run_pass(steps("vectorize j 16; parallel i"), nest()), "forall")
    assert "threads" in outer.attrs and (inner.attrs["lanes"], inner.attrs["width"]) == (16, 4)


@pytest.mark.parametrize(
    ("text", "given"),
    [
        ("split i 2; split j 3; reorder i.outer j.outer i.inner j.inner; parallel i.outer j.outer", nest()),
        ("split j 3; merge i j.outer; unroll j.inner 2; jam i 2", nest()),
        ("reorder j i; split i 3; jam j 2", reduction()),
        ("merge i j; split i 5; jam i.inner 2; unroll i.outer 3", ARGMAX),
        ("split i 3; unroll i.inner 2", ORDERED_SUM),
        ("partition i; split i 2; unroll i.ends 2", EDGES),
        (
            "split_quotient i 3",
            function("forall 0, %m |%i: i64| { %q: i64 = remainder %i, 3\n store %q, %out, 0, %i }"),
        ),
        ("compute_at a j", pipeline()),
    ],
    ids=lambda x: "" if "func" in x else x,
)
def test_steps_compose(text, given):
    """`run_pass` compares what the two programs do."""
    assert format_function(run_pass(steps(text), given, rounds=10)) != format_function(parse_function(given))


COPY = "%x: i64 = load %a, %i, %j\n store %x, %out, %i, %j"
ACROSS = "%x: i64 = load %big, %j, %i\n store %x, %out, %i, %j"
SERIAL = stencil("%i - 1, %j - 1")
REFUSALS = [
    ("split k 2", nest(), "it has no loop k"),
    ("split i 1", nest(), "the size must be from 2"),
    ("split i 7", nest(), "i has no more than 7 iterations"),
    ("merge j i", nest(), "i is not directly inside j"),
    ("merge i j", nest(j="forall 0, %i"), "the length of j depends on i"),
    ("merge i j", nest(j="forall 0, %k", before="%k: i64 = load %a, 0, 0"), "the length of j is read from an array"),
    ("merge i j", nest(before="store 0, %out, %i, 0"), "i does more than run j"),
    ("merge i j", nest(COPY.replace("%x,", "%k,"), before="%k: i64 = load %out, %i, 1"), "i does more than run j"),
    ("reorder j i", ROWS, "j runs in order"),
    ("reorder i i", nest(), "the loops must be different"),
    ("split i 2; reorder i.inner i.outer", nest(), "the length of i.inner depends on i.outer"),
    ("reorder j i", stencil("%i - 1, %j + 1"), "an iteration of i would overtake"),
    ("reorder j i", stencil("%i - 1, %j + 1", j="forall 1, 8"), "an iteration of i would overtake"),
    ("reorder j i", stencil("%i - 1, 3"), "an iteration of i would overtake"),
    ("reorder j i", ARGMAX, "the first must be the one that is found"),
    ("reorder j i", TWO_ERRORS, "errors of several kinds"),
    ("reorder j i", nest(f'check %c <error="ValueError">\n{COPY}', "for 0, 7", "for 0, 9"), "the caller would see"),
    (
        "merge j k; reorder j i",
        nest("forall 0, 9 |%k: i64| { store %i, %out, %j, %k }", "for 0, 3", "forall 0, 7"),
        "it must come before `merge`",
    ),
    ("unroll i", nest(), "it needs a count"),
    ("unroll i 65", nest(), "the count must be from 2 to 64"),
    ("jam i 8", nest(), "i has no more than 7 iterations"),
    ("unroll j 64; unroll j 2; unroll i 64", nest(i="forall 0, 64", j="forall 0, 128"), "more than 10000 operations"),
    ("jam i 2", SERIAL, "i runs in order"),
    ("jam i 2", TWO_ERRORS, "errors of several kinds"),
    ("jam i 2", nest('loop { yield %d }\n check %c <error="ValueError">'), "a `while` loop that never ends"),
    ("compute_at z i", pipeline(), "there is no kernel z"),
    ("compute_at last i", pipeline(), "last has steps of its own"),
    ("compute_at a i", pipeline(after="return %t"), "is needed whole"),
    ("compute_at a i", pipeline(between="store 1, %t, 0, 0"), "is written elsewhere too"),
    ("compute_at a i", pipeline(after="%z: i64 = load %t, 0, 0\n return %z"), "is also read outside i"),
    ("compute_at a i", pipeline(between="store 1, %a, 0, 0"), "may be overwritten before then"),
    ("compute_at a i", pipeline("%y: i64 = load %out, %p, %q"), "may be overwritten before then"),
    ("compute_at a i", pipeline('%y: i64 = negative %x\n check %c <error="ValueError">'), "a may raise"),
    ("compute_at a i", pipeline("%y: i64 = negative %x\n store %y, %big, %p, %q"), "one array, and nothing else"),
    ("compute_at a i", pipeline(array="").replace("%t,", "%big,"), "is not a temporary"),
    ("compute_at a i", pipeline(rows="for"), "cannot be computed one without another"),
    ("stage i j", nest(), "j reads no array across its rows"),
    ("stage i j", nest(ACROSS, j="for 0, 9"), "j runs in order"),
    ("stage i j", nest(f'check %c <error="ValueError">\n{ACROSS}'), "it may raise"),
    ("stage i j", nest(ACROSS, "forall 0, 70000"), "split the loops first"),
    ("partition i", nest(), "nothing in i tests for the edge"),
    ("partition i", EDGES.replace("forall", "for"), "i runs in order"),
    ("split_quotient i 3", nest(), "nothing divides i by 3"),
    ("vectorize i 4", ORDERED_SUM, "keeps its order unless fastmath=True"),
    ("vectorize j 6", nest(), "a power of two from 2 to 64"),
    ("vectorize j 4; vectorize i 4", nest(), "j is vectorised already"),
    ("vectorize i 4; vectorize j 4", nest(), "i is vectorised already"),
    ("vectorize i 4", nest(j="forall 0, %i"), "differs between iterations"),
    ("vectorize j 4", TWO_ERRORS, "errors of several kinds"),
    ("parallel i", SERIAL, "i runs in order"),
    ("parallel i", ORDERED_SUM, "keeps its order unless fastmath=True"),
    ("parallel i; parallel j", nest(), "i is parallel already"),
    ("parallel j; parallel i", nest(), "j is parallel already"),
    ("vectorize i 4; parallel j", nest(), "i is vectorised"),
    ("vectorize j 4; parallel i j", nest(), "j is vectorised"),
    ("parallel i j", reduction(), "must be merged first"),
]


@pytest.mark.parametrize(("text", "given", "reason"), REFUSALS, ids=[f"{x[0]}: {x[2]}" for x in REFUSALS])
def test_is_refused(text, given, reason):
    assert_refused(text, given, reason)
