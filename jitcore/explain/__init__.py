"""`explain`: what the compiler made of a function, and why."""

from jitcore.explain.report import Kernel, Report, Stage, make_report

__all__ = ["Kernel", "Report", "Stage", "make_report"]
