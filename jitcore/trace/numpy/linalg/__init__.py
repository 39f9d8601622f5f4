"""Products, contractions, convolutions, image filters, norms, distances and small linear systems.

It may import all of `trace.numpy`: a system that turns out to be nearly singular becomes a library call.
"""
