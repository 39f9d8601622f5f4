"""How loops, branches, memory accesses and products are reversed.

It may import `reverse` and what that imports.
"""
