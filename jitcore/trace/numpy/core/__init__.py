"""What every NumPy handler is built from: arrays, the conversion of arguments, subscripts and memory order.

It imports no other package of `trace.numpy`.
"""
