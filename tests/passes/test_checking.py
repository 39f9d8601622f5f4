"""`check_pass` must notice a pass that is wrong."""

import pytest

from jitcore.ir.text.parser import parse_function
from tests.passes.checking import check_pass, run_pass
from tests.support.compare import Mismatch


def adding(number):
    return f"""
    func "f"(%x: f64[40]) {{
      %y: f64[40] = map |%i: i64| {{
        %v: f64 = load %x, %i
        %w: f64 = add %v, f64({number})
        yield %w
      }}
      return %y
    }}"""


def test_a_changed_sign_of_zero_is_seen():
    with pytest.raises(Mismatch):
        run_pass(lambda *_: parse_function(adding(-0.0)), adding(0.0))


def test_other_text_is_seen():
    with pytest.raises(AssertionError):
        check_pass(lambda f, _: f, given=adding(1.0), expect=adding(2.0))
