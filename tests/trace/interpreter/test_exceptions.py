"""`try` and `raise`, against plain Python."""

import math
import traceback
import types

import numpy as np
import pytest

import jitcore
from jitcore.ir import ops
from jitcore.trace.boundary.size_policy import SizeHistory
from jitcore.trace.tracer import trace
from tests.support.compare import assert_same_call
from tests.support.interpreted import interpreted
from tests.trace.python.checking import X, matches, refused

TABLE = {"a": 1.5}


class Invalid(ValueError):
    pass


def kinds_of_op(fn, *args):
    return {op.kind for op in trace(fn, args, {}, SizeHistory(True)).function.body.walk()}


def certain_outcomes(x, n):
    found = shared = []
    try:
        import a_module_that_is_not_installed  # noqa: F401
    except ImportError:
        found.append(1)
    try:
        found.append(len(n))
    except (KeyError, TypeError):
        found.append(2)
    try:
        y = x * 2
        y = y * TABLE["b"]
    except AttributeError:
        found.append(-1)
    except LookupError:
        found.append(3)
    else:
        found.append(-2)
    try:
        y += TABLE["a"]
    except KeyError:
        found.append(-3)
    else:
        found.append(4)
    finally:
        found.append(5)
    try:
        x.no_such_attribute  # noqa: B018
    except AttributeError:
        shared.append(6)
    return y, found, shared


test_certain_outcomes = matches((X, 3))(certain_outcomes)


def test_a_certain_outcome_leaves_no_branch():
    assert kinds_of_op(certain_outcomes, X, 3).isdisjoint([ops.IF, ops.CHECK, ops.CALL])


def checked_root(v):
    if v < 0:
        raise Invalid(f"{v} is negative")
    return math.sqrt(v)


def inverse(v):
    try:
        return 1 / v
    except ZeroDivisionError:
        return math.inf


@matches(([4.0, 0.0, -1.0, 2000.0, 9.0, 7.0, 1.0] * 3, np.arange(5.0)))
def test_handlers_in_a_loop(values, table):
    total, stages = 0.0, []
    for v in values:
        stage = 0
        try:
            total += checked_root(v)
            stage = 1
            total += 1 / v + 2.0**v * 0
            stage = 2
            if v > 8:
                continue
            total += table[int(v)]
        except Invalid:
            total -= 1
            continue
        except ArithmeticError:
            stage += 10
        except IndexError:
            if len(stages) > 16:
                break
        else:
            stage += 100
        finally:
            stages.append(stage)
        total += min(inverse(v), 5)
    return total, stages


@matches((X, 2), (X, 40), (X, 0))
def test_an_error_leaves_loops(x, n):
    total, i, j, out = 0, -1, 0, np.zeros(3)
    try:
        for i in range(1, n):
            j = 0
            while j < 3:
                out = out + x[i * 2 + j]
                j += 1
                total += 1
    except IndexError:
        total = -total
    return total, i, j, out


@matches((X, 1), (X, 0), (X, -1), (X, 99))
def test_nested_statements_and_returns(x, k):
    log = []
    try:
        try:
            if k < 0:
                return x, log
            y = x[: 12 // k] + x[k]
        except IndexError:
            log.append(1)
            raise
        finally:
            log.append(2)
    except ZeroDivisionError:
        return "zero", log
    except Exception:
        y = x[:2]
    return y, log


@matches((1,), (0,))
def test_a_jump_in_finally_ends_the_error(n):
    def helper():
        try:
            return 10 // n
        finally:
            if n == 0:
                return -1  # noqa: B012

    return helper()


@matches((np.zeros(3), 0), (np.zeros(3), 1))
def test_finally_runs_before_the_error_leaves(out, n):
    try:
        out[0] = 1
        out[1] = 1 // n
    finally:
        out[2] = 5
        print("done")


@matches((np.array([np.eye(5), np.zeros((5, 5)), 2 * np.eye(5)] * 3), np.ones((9, 5)), "1x"))
def test_errors_of_library_calls(systems, sides, text):
    out = np.zeros_like(sides)
    for i in range(len(systems)):
        try:
            try:
                out[i] = np.linalg.cholesky(systems[i]) @ sides[i]
            except KeyError:
                out[i] = -1
        except np.linalg.LinAlgError as error:
            print(error)
            out[i] = np.nan
    return out


def failure(n, how):
    try:
        try:
            return 1 // n
        except ZeroDivisionError as error:
            if how == "from":
                raise Invalid("bad", n) from error
            if how == "none":
                raise Invalid from None
            if how == "again":
                raise
            return [n][n + 1]
    except Invalid as error:
        print(error.args, type(error.__cause__).__name__)
        raise


@pytest.mark.parametrize("how", ["from", "none", "again", "another"])
def test_chains_and_tracebacks(how, capsys):
    def outline(fn):
        with pytest.raises((ArithmeticError, IndexError, Invalid)) as caught:
            fn(0, how)
        error, line = caught.value, traceback.extract_tb(caught.tb)[-1].lineno
        classes = map(type, (error, error.__cause__, error.__context__))
        return *classes, error.__suppress_context__, error.__cause__ is error.__context__, line, capsys.readouterr().out

    assert outline(jitcore.jit(failure, strict=True)) == outline(failure)


def test_an_error_inside_an_array_operation_is_handled_by_python():
    def gather(x, index):
        try:
            return x[index]
        except IndexError:
            return x[:1]

    assert_same_call(jitcore.jit(gather, strict=True), gather, lambda: (X, np.array([1, 2])))
    with pytest.warns(jitcore.FallbackWarning, match="must be handled"):
        assert_same_call(jitcore.jit(gather), gather, lambda: (X, np.array([1, 99])))


@refused("visible effect", X, np.array([1, 2]))
def test_python_cannot_take_over_after_a_write(x, index):
    x[0] = 1
    try:
        return x[index]
    except IndexError:
        return x[:1]


@refused("Ctrl-C", 5)
def test_a_visible_cleanup_around_a_loop(n):
    try:
        while n > 0:
            n -= 1
    finally:
        print(n)


@refused("interrupt", 5)
def test_catching_an_interrupt(n):
    try:
        while n > 0:
            n -= 1
    except KeyboardInterrupt:
        return n


@refused("RuntimeWarning", X)
def test_catching_a_floating_point_warning(x):
    try:
        return np.log(x)
    except RuntimeWarning:
        return x


@matches(*[lambda k=k: (types.SimpleNamespace(steps=0, undone=0), X, np.array([k])) for k in (1, 99)])
def test_finally_assigns_whatever_fails(state, x, index):
    i = 0
    try:
        for i in range(len(x)):
            total = x[index * (i > 6)].sum()
    finally:
        state.steps = i
    return total


@matches(*[lambda n=n: (types.SimpleNamespace(), n) for n in (1, 0)])
def test_finally_that_assigns_on_failure_only(state, n):
    done = False
    try:
        n = 1 // n
        done = True
    finally:
        if not done:
            state.undone = True
    return hasattr(state, "undone")


def test_gradient_through_a_handler():
    def loss(x, scale):
        try:
            y = x * (1 / scale)
        except ZeroDivisionError:
            y = x * x
        return y.sum()

    gradient = jitcore.jit(jitcore.grad(loss), strict=True)
    np.testing.assert_allclose(gradient(X, 4.0), np.full_like(X, 0.25))
    np.testing.assert_allclose(gradient(X, 0.0), 2 * X)


def error_of(fn, *args):
    with pytest.raises(Exception) as raised:
        fn(*args)
    return raised.value


def lines_of(error):
    return [(frame.name, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]


def test_a_caught_error_has_its_traceback():
    def convert(n):
        try:
            return (lambda: 1 // n)()
        except ZeroDivisionError as error:
            raise Invalid from error

    plain, compiled = error_of(convert, 0), error_of(interpreted(convert), 0)
    assert compiled.__cause__ is compiled.__context__
    assert lines_of(compiled.__cause__) == lines_of(plain.__cause__)


def test_an_error_with_its_own_initializer_keeps_its_arguments():
    class Coded(Exception):
        def __init__(self, code):
            self.code = code

    def fail(n):
        raise Coded(n)

    error = error_of(interpreted(fail), 3)
    assert (error.args, vars(error)) == ((3,), {"code": 3})


def test_each_error_in_nested_handlers_has_the_one_before_as_its_context():
    def nested(n):
        try:
            return 1 // n
        except ZeroDivisionError:
            try:
                return TABLE["b"]
            except KeyError:
                raise Invalid  # noqa: B904

    context = error_of(interpreted(nested), 0).__context__
    assert (type(context), type(context.__context__)) == (KeyError, ZeroDivisionError)


def test_nothing_follows_a_try_whose_every_path_returns_or_raises():
    def leave(x):
        later = 1
        try:
            if x[0] > 0:  # noqa: SIM102
                if x[1] > 0:
                    return 2
            raise Invalid
        finally:
            x[2] = 0
        return later

    assert interpreted(leave)(np.ones(3)) == 2


def test_a_library_call_is_caught_whatever_its_name():
    def pick(which, narrow):
        try:
            return np.choose(which, [narrow, 1])
        except ValueError:
            return narrow

    narrow = np.zeros(2, np.uint8)
    assert interpreted(pick)(np.array([0, 5]), narrow) is narrow


@matches((0, 1), (1, 1), (2, 1))
def test_an_else_that_raises_leaves_only_the_jumps_of_its_try(x, n):
    for k in range(3):
        later = n + k
        try:
            if x > 1:
                break
            if x > 0:
                continue
        except ZeroDivisionError:
            pass
        else:
            raise Invalid
        x += later
    try:
        if x > 1:
            return 0.5
    except ZeroDivisionError:
        pass
    else:
        raise KeyError
    finally:
        x += 1
    return n
