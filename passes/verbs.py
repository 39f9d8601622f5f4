"""The whole schedule language: the verbs that serve every target, and each target's own."""

from jitcore.passes.schedule.syntax import parse_schedule

__all__ = ["parse_schedule"]
