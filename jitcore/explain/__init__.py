"""`explain`: what the compiler made of a function, and why, as text and as a page.

It may import `driver` and everything below it.
"""

from jitcore.explain.calls import explain_call
from jitcore.explain.report import Interpreted, Kernel, Report

__all__ = ["Interpreted", "Kernel", "Report", "explain_call"]
