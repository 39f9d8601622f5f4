import pytest

from jitcore.ir.text.parser import parse_function
from jitcore.ir.text.printer import format_function
from jitcore.ir.verifier import verify
from jitcore.passes.lower.lower_streams import lower_streams, lower_streams_for_gpu
from jitcore.passes.options import Options


def program(between="", inside="", row="%i", after="", rows="6000000"):
    return f"""func "f"(%a: f64[1], %ok: bool) {{
        %x: f64[6000000] = stream |%m: i64 in [0, 6000000]| {{
            %s: f64[%m] = call %a, %m <name="draw", outside=true>
            yield %s
        }} {{
            call %a <name="skip", outside=true>
        }}
        {between}
        %t: f64 = forall 0, {rows} <combine=["add"]> |%i: i64| {{
            %y: f64 = load %x, {row}
            {inside}
            yield %y
        }}
        {after}
        return %t
    }}"""


def lowered(text, lower=lower_streams):
    """The interpreter has no library here. `test_array_draws.py` compares the numbers."""
    result = lower(parse_function(text), Options())
    verify(result)
    return format_function(result, locations=False)


def test_each_slab_is_read_as_it_is_made():
    expected = """func "f"(%a: f64[1], %ok: bool) {
        %partials: f64[6] = alloc
        for 0, 6 |%k: i64| {
            %m: i64 = minimum 6000000 - 1048576*%k, 1048576
            %s: f64[%m] = call %a, %m <name="draw", outside=true>
            %t: f64 = forall 0, %m <combine=["add"]> |%i: i64| {
                %y: f64 = load %s, %i
                yield %y
            }
            store %t, %partials, %k
        }
        %total: f64 = forall 0, 6 <combine=["add"]> |%j: i64| {
            %z: f64 = load %partials, %j
            yield %z
        }
        return %total
    }"""
    assert lowered(program()) == format_function(parse_function(expected), locations=False)


def test_a_serial_loop_goes_on_from_slab_to_slab():
    draw = '%s: f64[%m] = call %a, %m <name="draw", outside=true>'
    given = f"""func "f"(%a: f64[1]) {{
        %x: f64[6000000] = stream |%m: i64 in [0, 6000000]| {{
            {draw}
            yield %s
        }} {{
        }}
        %last: f64 = for 2, 5000000, f64(0.0) |%i: i64, %y: f64| {{
            %e: f64 = load %x, %i - 1
            %z: f64 = subtract %e, %y
            yield %z
        }}
        return %last
    }}"""
    expected = f"""func "f"(%a: f64[1]) {{
        %last: f64 = for 0, 6, f64(0.0) |%k: i64, %before: f64| {{
            %m: i64 = minimum 6000000 - 1048576*%k, 1048576
            {draw}
            %start: i64 = maximum 2, 1048576*%k + 1
            %stop: i64 = minimum 5000000, 1048576*%k + %m + 1
            %after: f64 = for %start, %stop, %before |%i: i64, %y: f64| {{
                %e: f64 = load %s, %i - 1048576*%k - 1
                %z: f64 = subtract %e, %y
                yield %z
            }}
            yield %after
        }}
        return %last
    }}"""
    assert lowered(given) == format_function(parse_function(expected), locations=False)
    assert "f64[6000000] = call" in lowered(given.replace("%i - 1", "5000000 - %i"))


def test_a_check_that_fails_first_moves_the_generator_on():
    lines = [line.strip() for line in lowered(program(between="check %ok")).splitlines()]
    assert lines[1:4] == ["%2: bool = logical_not %1", "if %2 {", 'call %0 <name="skip", outside=true>']
    assert lines.index("check %1") < lines.index("%3: f64[6] = alloc")


def by_columns(between="", written="%i", after=""):
    return f"""func "f"(%out: f64[64]) {{
        %a: f64[1] = alloc
        %x: f64[100000, 64] = stream |%m: i64 in [0, 100000]| {{
            %s: f64[%m, 64] = call %m <name="draw", outside=true>
            yield %s
        }} {{
        }}
        %paths: f64[100000, 64] = alloc
        forall 0, 100000 |%i: i64| {{
            %start: f64 = load %a, 0
            %end: f64 = for 0, 64, %start |%t: i64, %y: f64| {{
                %e: f64 = load %x, %i, %t
                %z: f64 = add %y, %e
                store %z, %paths, {written}, %t
                yield %z
            }}
        }}
        {between}
        forall 0, 64 |%j: i64| {{
            %sum: f64 = forall 0, 100000 <combine=["add"]> |%r: i64| {{
                %p: f64 = load %paths, %r, %j
                yield %p
            }}
            store %sum, %out, %j
        }}
        {after}
        return
    }}"""


def test_columns_are_summed_slab_by_slab():
    expected = """func "f"(%out: f64[64]) {
        %a: f64[1] = alloc
        %partials: f64[7, 64] = alloc
        for 0, 7 |%k: i64| {
            %m: i64 = minimum 100000 - 16384*%k, 16384
            %s: f64[%m, 64] = call %m <name="draw", outside=true>
            %paths: f64[%m, 64] = alloc
            forall 0, %m |%i: i64| {
                %start: f64 = load %a, 0
                %end: f64 = for 0, 64, %start |%t: i64, %y: f64| {
                    %e: f64 = load %s, %i, %t
                    %z: f64 = add %y, %e
                    store %z, %paths, %i, %t
                    yield %z
                }
            }
            forall 0, 64 |%j: i64| {
                %sum: f64 = forall 0, %m <combine=["add"]> |%r: i64| {
                    %p: f64 = load %paths, %r, %j
                    yield %p
                }
                store %sum, %partials, %k, %j
            }
        }
        forall 0, 64 |%c: i64| {
            %total: f64 = forall 0, 7 <combine=["add"]> |%n: i64| {
                %q: f64 = load %partials, %n, %c
                yield %q
            }
            store %total, %out, %c
        }
        return
    }"""
    assert lowered(by_columns()) == format_function(parse_function(expected), locations=False)


@pytest.mark.parametrize(
    "change",
    [{"between": "store f64(1.0), %a, 0"}, {"written": "99999 - %i"}, {"after": "%w: f64 = load %paths, 0, 0"}],
)
def test_an_array_that_is_made_of_the_stream_may_be_needed_whole(change):
    text = lowered(by_columns(**change))
    assert "f64[100000, 64] = alloc" in text
    assert "f64[100000, 64] = call" not in text


def test_a_gpu_takes_whole_what_fits_in_two_of_its_slabs():
    assert "f64[6000000] = call" in lowered(program(), lower_streams_for_gpu)
    assert "f64[45] = alloc" in lowered(program().replace("6000000", "6000000000"), lower_streams_for_gpu)


WHOLE = {
    "a loop of checks comes first": {"between": "forall 0, 9 |%j: i64| {\n check %ok \n}"},
    "another draw comes first": {"between": 'call <name="draw", outside=true>'},
    "its input changes": {"between": "store f64(1.0), %a, 0"},
    "the reader may raise": {"inside": "check %ok"},
    "rows are read out of order": {"row": "5999999 - %i"},
    "some rows are not read": {"rows": "2000000"},
    "it is read again": {"after": "%w: f64 = load %x, 0"},
    "it is written": {"inside": "store %y, %x, %i"},
}


@pytest.mark.parametrize("reason", WHOLE)
def test_it_is_made_whole_where_it_stood_if(reason):
    assert lowered(program(**WHOLE[reason])).splitlines()[1].strip().startswith("%2: f64[6000000] = call")


def test_its_error_comes_before_a_write_that_the_caller_can_see():
    text = program(between="store f64(1.0), %out, 0").replace("%ok: bool", "%out: f64[1]")
    assert lowered(text).splitlines()[1].strip().startswith("%2: f64[6000000] = call")
