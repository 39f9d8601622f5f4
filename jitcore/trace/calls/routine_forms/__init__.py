"""Restates routines in terms of plainer ones that have lowerings: all that a GPU lacks, and those that a CPU gains on.

A form takes the `Original` call, for the arguments that it leaves alone, and then the routine's own arguments.
It may import what `trace.calls` may.
"""
