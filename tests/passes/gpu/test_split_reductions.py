import pytest

from jitcore.ir.values import static
from jitcore.passes.gpu.mapping import _stages
from jitcore.passes.gpu.restructure import split_reductions as module
from jitcore.passes.gpu.restructure.split_reductions import split_reductions
from tests.passes.checking import check_pass, find, run_pass


@pytest.fixture(autouse=True)
def short_reductions_pay(monkeypatch):
    for name, size in {"_BLOCK_POINTS": 4, "_LEAST_POINTS": 4}.items():
        monkeypatch.setattr(module, name, size)
    monkeypatch.setattr(_stages, "LONG_ROW", 12)
    monkeypatch.setattr(_stages, "FEW_ROWS", 2)


def total(place):
    return f"""
    func "f"(%a: i64[12]) {{
      %r: i64 = kernel <{place}> {{
        %s: i64 = forall 0, 12 <combine=["add"]> |%i: i64| {{
          %x: i64 = load %a, %i
          yield %x
        }}
        yield %s
      }}
      return %r
    }}"""


def test_the_chunks_of_a_total_go_to_the_mailbox():
    expect = """
    func "f"(%a: i64[12]) {
      %r: i64 = kernel <device=true> {
        %parts: i64[3] = alloc <stack=true, mailbox=0>
        forall 0, 3 |%c: i64| {
          %part: i64 = forall 0, 4 <combine=["add"], chunk=true> |%k: i64| {
            %x: i64 = load %a, 4*%c + %k
            yield %x
          }
          store %part, %parts, %c
        }
        %s: i64 = forall 0, 3 <combine=["add"]> |%c: i64| {
          %part: i64 = load %parts, %c
          yield %part
        }
        yield %s
      }
      return %r
    }"""
    check_pass(split_reductions, given=total("device=true"), expect=expect)


def test_many_chunks_are_cut_once_more(monkeypatch):
    monkeypatch.setattr(module, "_FEW_BLOCKS", 2)
    monkeypatch.setattr(module, "_MAILED_ITEMS", 2)
    tables = find(run_pass(split_reductions, total("device=true")), "alloc")
    assert [(static(op.result.array.shape[0]), "mailbox" in op.attrs) for op in tables] == [(3, False), (1, True)]


def test_a_huge_reduction_has_larger_blocks(monkeypatch):
    monkeypatch.setattr(module, "_HUGE", 12)
    (kernel,) = find(run_pass(split_reductions, total("device=true")), "kernel")
    nests = [op for op in kernel.body.ops if op.regions and not op.results]
    assert [(static(op.operands[1]), op.attrs.get("wants")) for op in nests] == [(2, 512), (1, None)]


def test_a_kernel_on_the_host_is_left_alone():
    check_pass(split_reductions, given=total('host="small"'), rounds=1)


def row_maxima(rows=2, length=12, attrs="", before=""):
    return f"""
    func "f"(%a: i64[3, 12], %out: i64[3]) {{
      kernel <device=true> {{
        forall 0, {rows} |%i: i64| {{
          {before}
          %m: i64 = forall 0, {length} <combine=["maximum"]{attrs}> |%j: i64| {{
            %x: i64 = load %a, %i, %j
            yield %x
          }}
          store %m, %out, %i
        }}
      }}
    }}"""


def test_a_few_long_rows_are_cut_into_chunks():
    expect = """
    func "f"(%a: i64[3, 12], %out: i64[3]) {
      kernel <device=true> {
        %parts: i64[2, 3] = alloc
        forall 0, 3 |%c: i64| {
          forall 0, 2 |%i: i64| {
            %part: i64 = forall 0, 4 <combine=["maximum"], chunk=true> |%k: i64| {
              %x: i64 = load %a, %i, 4*%c + %k
              yield %x
            }
            store %part, %parts, %i, %c
          }
        }
        forall 0, 2 |%i: i64| {
          %m: i64 = forall 0, 3 <combine=["maximum"]> |%c: i64| {
            %part: i64 = load %parts, %i, %c
            yield %part
          }
          store %m, %out, %i
        }
      }
    }"""
    check_pass(split_reductions, given=row_maxima(), expect=expect)


STAYS_WHOLE = {
    "there are enough rows": {"rows": 3},
    "the rows are short": {"length": 11},
    "the rows differ in length": {"length": "12 - %i"},
    "it is a chunk already": {"attrs": ", chunk=true"},
    "the row is written first": {"before": "store 7, %a, %i, 0"},
}


@pytest.mark.parametrize("changes", STAYS_WHOLE.values(), ids=STAYS_WHOLE)
def test_stays_whole_because(changes):
    check_pass(split_reductions, given=row_maxima(**changes), rounds=1)
