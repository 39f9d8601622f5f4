"""Lowers the ops of `ir.ops.routines`: to loops where a cost model expects those to win, and else to library calls.

It may import `simplify` and `analysis`.
"""
