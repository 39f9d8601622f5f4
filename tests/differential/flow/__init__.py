"""Random control flow around statements that cannot be compiled, for drivers and for resuming in Python.

Every function has the same few variables, so values live across branches, loops and handlers, and meet again. They
are Python programs, and keep the rules of `tests.differential.python`: exact arithmetic, and a quick end.
"""
