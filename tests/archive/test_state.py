"""The state that a loaded program carries from call to call."""

import dataclasses
import enum
import types

import numpy as np
import pytest


def assert_same_calls(reloaded, function, count=4):
    loaded = reloaded(function, 1.0)
    assert [loaded(1.0 + k) for k in range(count)] == [function(1.0 + k) for k in range(count)]


def test_flags_and_strings_that_the_program_changes(reloaded):
    class Leapfrog:
        def __init__(self):
            self.odd, self.phase, self.verbose, self.seen = False, "kick", False, {"any": False}

        def step(self, x):
            if self.verbose:
                open("log")  # noqa: SIM115 - it cannot be compiled, so this flag must stay a constant
            self.odd, first = not self.odd, not self.seen["any"]
            self.phase = "drift" if self.phase == "kick" else "kick"
            self.seen["any"] = True
            return x * 2 if self.odd else x, self.phase == "kick", first

    assert_same_calls(reloaded, Leapfrog().step)


def test_a_flag_in_a_cell(reloaded):
    odd = False

    def step(x):
        nonlocal odd
        odd = not odd
        return -x if odd else x

    assert_same_calls(reloaded, step)


def test_generators_keep_their_seeds_and_what_they_share(reloaded):
    rng = np.random.default_rng(2)
    twin, legacy = np.random.Generator(rng.bit_generator), np.random.RandomState(rng.bit_generator)
    rng.spawn(2)
    assert_same_calls(reloaded, lambda x: (rng.spawn(1)[0].random(), rng.random(), twin.random(), legacy.normal()))


class Slow:
    def speed(self):
        return 1.0


class Fast:
    def speed(self):
        return 2.0


class Mode(enum.Enum):
    ON = 1


def change_class(state, x):
    speed, state.gear = state.gear.speed(), Fast()
    return speed


def drop_mode(state, x):
    is_on, state.mode = state.mode is Mode.ON, None
    return is_on


def change_function(state, x):
    y, state.function = state.function(x), np.sin
    return y


def share_a_list(state, x):
    state.a[0] += x
    total, state.b = state.b[0], state.a
    return total


@pytest.mark.parametrize("step", [change_class, drop_mode, change_function, share_a_list])
def test_state_that_becomes_another_sort_of_thing_is_noticed(reloaded, step):
    state = types.SimpleNamespace(gear=Slow(), mode=Mode.ON, function=lambda x: -x, a=[0.0], b=[0.0])
    loaded = reloaded(lambda x: step(state, x), 1.0)
    assert loaded(1.0) == step(state, 1.0)
    with pytest.raises(TypeError, match=r"changed the type of its state|Fast differs from the saved class Slow"):
        loaded(1.0)


@dataclasses.dataclass(slots=True)
class Point:
    x: float
    label: str = "start"


def test_an_object_may_be_replaced_by_another_of_its_class(reloaded):
    state = types.SimpleNamespace(last=Point(0.5))

    def step(x):
        state.last = Point(state.last.x + x)
        return state.last.x

    assert_same_calls(reloaded, step)


def test_an_object_that_is_returned_has_its_class_and_its_attributes(reloaded):
    state = types.SimpleNamespace(calls=0, points=[Point(0.5)], unsavable=open)

    def step(x):
        state.calls += 1
        return state

    result = reloaded(step, 1.0)(1.0)
    assert (result.calls, result.points) == (1, [Point(0.5)])
