"""What a whole trace saves in one call."""

from __future__ import annotations

from dataclasses import dataclass

from jitcore.driver.cost_model import copies
from jitcore.driver.cost_model.work import ELEMENT, ENTRY, GUARD, STATEMENT, UNKNOWN_COUNT, WorkModel
from jitcore.ir import ops
from jitcore.runtime.calling.guards import Guard, Item, Read
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.tracer import Refused, TraceResult

SLIGHT_GAIN = 20_000  # nanoseconds, which take a thousand calls to repay the quickest compilation


@dataclass(frozen=True)
class Estimate:
    gain: float
    per_iteration: float  # of the first loop
    overhead: float  # of each call
    boxing: float = 0  # the part of the cost that goes to making Python's lists
    copying: float = 0  # of the caller's collections, in each call
    unfused: float = 0  # the part of the cost that stands for the one pass over the data that remains
    guards: tuple[Guard, ...] = ()  # against the calls for which it does not hold, since they copy much more

    @property
    def is_slight(self) -> bool:
        """Whether it saves little in any call on arrays of these sizes. With a loop of the user's, that is unknown."""
        return not self.per_iteration and self.gain + self.unfused < SLIGHT_GAIN


def estimate(traced: TraceResult, unknown_count: int = UNKNOWN_COUNT) -> Estimate:
    """Raises `Refused` if copies, or a loop's calls to Python, take longer than the other work saves."""
    guards = copies.require_worth(traced)
    model = WorkModel(traced, unknown_count)
    gain = model.gain(traced.function.body, certain=True) + STATEMENT * traced.statements
    unfused = ELEMENT * model.largest
    overhead = ENTRY + GUARD * len(traced.guards) + model.setup
    boxing = model.boxing(traced.function.body)
    copying = sum(collection.nanoseconds for collection in traced.copied)
    net = gain - unfused - overhead - boxing
    return Estimate(net, model.per_iteration or 0, overhead, boxing, copying, unfused, guards)


def require_worth(traced: TraceResult, found: Estimate) -> None:
    """For a whole function, which has no region's overhead, and so loses only by what grows with the data."""
    items = sum(isinstance(guard, Read) and isinstance(guard.path, Item) for guard in traced.cheap_guards)
    if found.gain < 0 and found.boxing > 3 * ENTRY:
        reason = Unsupported("a list that takes longer to hand to Python than to compute", "return an array instead")
    elif found.gain + found.unfused < 0 and GUARD * items > ENTRY:
        reason = Unsupported("a long tuple or dict that takes longer to read than to use", "pass an array instead")
    else:
        return
    reason.origin = next((op.loc[0] for op in traced.function.body.walk() if op.kind is ops.RETURN), None)
    raise Refused(reason, traced.cheap_guards, [])
