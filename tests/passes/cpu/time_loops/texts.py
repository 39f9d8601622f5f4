"""Pieces of IR for time loops on the integer grids %u, %v and %w, which have 40 rows of 8."""

GRID = "i64[40, 8]"


def function(*statements, attrs="", after=""):
    body = "\n".join(statements)
    return f"""
    func "f"(%u: {GRID}, %v: {GRID}, %w: {GRID}, %n: i64 in [0, 7], %out: i64[8]) {attrs} {{
      for 0, %n |%t: i64| {{
        {body}
      }}
      {after}
    }}"""


def sweep(k, source, target, rows=("{i}", "{i} + 2"), first=""):
    """Rows 1 to 38 of the target, each from two rows of the source. `k` sets its variables apart."""
    above, below = (row.format(i=f"%i{k}") for row in rows)
    return f"""forall 0, 38 |%i{k}: i64| {{
          {first}
          forall 0, 8 |%j{k}: i64| {{
            %a{k}: i64 = load {source}, {above}, %j{k}
            %b{k}: i64 = load {source}, {below}, %j{k}
            %c{k}: i64 = subtract %a{k}, %b{k}
            %d{k}: i64 = add %c{k}, %t
            store %d{k}, {target}, %i{k} + 1, %j{k}
          }}
        }}"""


def row_copy(array, target, source):
    return f"""forall 0, 8 |%e: i64| {{
          %edge: i64 = load {array}, {source}, %e
          store %edge, {array}, {target}, %e
        }}"""


def column_copy(array):
    return f"""forall 0, 40 |%r: i64| {{
          %side: i64 = load {array}, %r, 1
          store %side, {array}, %r, 0
        }}"""


def total(array, combine="add"):
    return f"""%total: i64 = forall 0, 40 <combine=["{combine}"]> |%s: i64| {{
          %item: i64 = load {array}, %s, 0
          yield %item
        }}"""


LATE = """%early: bool = less %t, 4
        check %early <error="ValueError">"""
