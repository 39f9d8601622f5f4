import pytest

from jitcore.passes.simplify.peephole import peephole
from tests.passes.checking import check_pass


def function(body):
    return f'func "f"(%x: f64, %m: i32, %n: i32, %k: i64, %z: c128) {{\n{body}\n}}'


def test_add_of_negation_keeps_both_locations():
    check_pass(
        peephole,
        given="""
        func "f"(%a: f32, %y: f32) {
          %n: f32 = negative %y loc("negative" "m.py":3)
          %r: f32 = add %n, %a loc("add" "m.py":4)
          return %r loc("return" "m.py":5)
        }""",
        expect="""
        func "f"(%a: f32, %y: f32) {
          %n: f32 = negative %y loc("negative" "m.py":3)
          %r: f32 = subtract %a, %y loc("negative" "m.py":3, "add" "m.py":4)
          return %r loc("return" "m.py":5)
        }""",
    )


# What is shared by both sides, then the op before and after. `%r` is returned unless the last is a value.
REWRITES = [
    ("%t: f64 = negative %x", "%r: f64 = negative %t", "%x"),
    ("", "%r: i32 = add i32(0), %m", "%m"),
    ("", "%r: f64 = multiply %x, f64(1.0)", "%x"),
    ("", "%r: i32 = multiply %m, i32(0)", "i32(0)"),
    ("", "%r: f64 = divide %x, f64(4.0)", "%r: f64 = multiply %x, f64(0.25)"),
    ("", "%r: f64 = power %x, f64(1.0)", "%x"),
    ("", "%r: i32 = power %m, i32(2)", "%r: i32 = multiply %m, %m"),
    ("", "%r: i8 = add i8(127), i8(1)", "i8(-128)"),
    ('%t: i64 = cast %m <to="int64">', '%r: f32 = cast %t <to="float32">', '%r: f32 = cast %m <to="float32">'),
    ("%t: bool = greater %m, %n", "%r: i32 = select %t, %m, %n", "%r: i32 = maximum %m, %n"),
    ("%t: bool = greater %m, %n", "%r: i32 = select %t, %n, %m", "%r: i32 = minimum %n, %m"),
    ("%t: bool = less %m, %n", "%r: i32 = select %t, %n, %m", "%r: i32 = maximum %n, %m"),
    ("%t: i64 = bitwise_and %k, 255", "%r: bool = less %t, 256", "true"),
    ("%t: i64 = bitwise_and %k, 255", "%r: i64 = multiply %t, 3", "3*%t"),
]


@pytest.mark.parametrize(("shared", "before", "after"), REWRITES, ids=[case[1] for case in REWRITES])
def test_rewrite(shared, before, after):
    ending = f"{after}\n return %r" if "=" in after else f"return {after}"
    check_pass(peephole, given=function(f"{shared}\n{before}\n return %r"), expect=function(f"{shared}\n{ending}"))


KEPT = {
    "-0.0 + 0.0 is 0.0": "%r: f64 = add %x, f64(0.0)",
    "inf * 0 is NaN": "%r: f64 = multiply %x, f64(0.0)",
    "a complex infinity times 1 is NaN": "%r: c128 = multiply %z, c128(1.0, 0.0)",
    "a third is rounded": "%r: f64 = divide %x, f64(3.0)",
    "the reciprocal of a subnormal overflows": "%r: f64 = divide %x, f64(5e-324)",
    "a narrowing cast loses bits": '%t: i8 = cast %m <to="int8">\n %r: i64 = cast %t <to="int64">',
    "a cast to float rounds": '%t: f64 = cast %k <to="float64">\n %r: i32 = cast %t <to="int32">',
    "a select passes NaN by": "%t: bool = greater %x, f64(1.0)\n %r: f64 = select %t, %x, f64(1.0)",
    "a sum may wrap": "%t: i64 = add %k, 1\n %r: bool = greater %t, %k",
    "the least integer has no absolute value": "%t: i64 = absolute %k\n %r: bool = greater_equal %t, 0",
    "NaN differs from itself": "%r: bool = equal %x, %x",
}


@pytest.mark.parametrize("body", KEPT.values(), ids=KEPT)
def test_kept(body):
    check_pass(peephole, given=function(f"{body}\n return %r"))


def test_fastmath_allows_any_reciprocal():
    check_pass(
        peephole,
        given=function("%r: f64 = divide %x, f64(10.0)\n return %r"),
        expect=function("%r: f64 = multiply %x, f64(0.1)\n return %r"),
        fastmath=True,
        exact=False,
    )
