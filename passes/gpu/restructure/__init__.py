"""Rewrites products and loop nests into forms that many threads can run, before they are mapped.

It may import `mapping` and `placement`, whose needs it serves, and `analysis`.
"""
