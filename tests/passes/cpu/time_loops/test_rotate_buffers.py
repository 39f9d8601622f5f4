import pytest

from jitcore.passes.cpu.time_loops.rotate_buffers import rotate_buffers
from tests.passes.checking import check_pass, find, run_pass
from tests.passes.cpu.time_loops.texts import LATE

COPY = """%old: i64[6] = map |%k: i64| {
          %same: i64 = load %u, %k
          yield %same
        }"""


def update(source, k=""):
    return f"""assign %u, 4 <distinct=true> |%i{k}: i64| {{
          %x{k}: i64 = load {source}, %i{k}
          %y{k}: i64 = load {source}, %i{k} + 2
          %z{k}: i64 = subtract %x{k}, %y{k}
          yield %z{k}, %i{k} + 1
        }}"""


def function(*statements, attrs=""):
    body = "\n".join(statements)
    return f"""
    func "f"(%u: i64[6], %v: i64[6], %n: i64 in [0, 7]) {attrs} {{
      for 0, %n |%t: i64| {{
        {body}
      }}
    }}"""


def test_the_copy_is_the_buffer_that_the_last_step_wrote():
    carried = "%t: i64, %old: i64[6], %new: i64[6], %is_away: bool"
    check_pass(
        rotate_buffers,
        thread_threshold=1,
        given=function(COPY, update("%old")),
        expect=f"""
        func "f"(%u: i64[6], %v: i64[6], %n: i64 in [0, 7]) {{
          %spare: i64[6] = alloc <spare=true>
          forall 0, 1 |%a: i64| {{
            %first: i64 = load %u, %a
            store %first, %spare, %a
          }}
          forall 0, 1 |%b: i64| {{
            %last: i64 = load %u, %b + 5
            store %last, %spare, %b + 5
          }}
          %latest: i64[6], %other: i64[6], %ends_away: bool = for 0, %n, %u, %spare, false |{carried}| {{
            {update("%old").replace("assign %u", "assign %new")}
            %next: bool = logical_not %is_away
            yield %new, %old, %next
          }}
          if %ends_away {{
            forall 0, 6 |%c: i64| {{
              %final: i64 = load %latest, %c
              store %final, %u, %c
            }}
          }} {{
          }}
        }}""",
    )


USE = "%kept: i64 = load %old, 2\nstore %kept, %v, 0"
ROTATED = {
    "in place": [update("%u")],
    "a boundary": [COPY, update("%old"), "store %t, %u, 0", USE],
    "twice in a step": [update("%u"), update("%u", 2)],
    "in some steps": ["%few: bool = less %t, 3", f"if %few {{\n{update('%u')}\n}} {{\n}}"],
    "an error": [update("%u"), LATE],
    "a return": [update("%u"), "%done: bool = equal %t, 2", "if %done {\nreturn %u\n} {\n}"],
}


@pytest.mark.parametrize("statements", ROTATED.values(), ids=ROTATED)
def test_rotates(statements):
    after = run_pass(rotate_buffers, function(*statements), thread_threshold=1)
    assert len(find(after, "alloc")) == 1 and not find(after, "map")
    assert all(op.operands[0] is not after.body.args[0] for op in find(after, "assign"))


STAYS = {
    "nothing is copied": function(update("%v")),
    "the copy is written": function(COPY, "store %t, %old, 0", update("%old")),
    "the array changes after the copy": function(COPY, "store %t, %u, 0", update("%old")),
    "the copy outlives a second update": function(COPY, update("%old"), update("%u", 2), USE),
    "another name for the array": function(update("%u"), "store %t, %v, 0", attrs="<overlaps=[[0, 1]]>"),
    "a library call could see it": function(update("%u"), 'call <name="print", outside=true>'),
    "an error inside a loop": function(update("%u"), f"forall 0, 2 |%e: i64| {{\n{LATE}\n}}"),
    "the update may write twice": function(update("%u").replace("<distinct=true>", "")),
}


@pytest.mark.parametrize("text", STAYS.values(), ids=STAYS)
def test_stays_because(text):
    check_pass(rotate_buffers, given=text, thread_threshold=1, rounds=0)


def test_a_few_elements_stay():
    check_pass(rotate_buffers, given=function(update("%u")), rounds=0)
