"""Facts that several passes and the backends need: loop shapes, dependences, uses and costs.

Nothing here changes the IR, or imports another part of `passes`.
"""
