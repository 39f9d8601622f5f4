"""The special functions of statistics and physics, as `scipy.special` defines them. All compute in float64.

It may import the rest of `math`.
"""
