"""Brings a traced region into the form that the sweeps rely on. `pipeline` has the steps in their order.

It may import `ir`, and the analyses and helpers of `autodiff`.
"""
