"""A caller's large collections, which guards copy into arrays on each call, so that one program serves all lengths.

There is one representation: any list of the caller's values becomes `Columns`, as a growing list has. Numbers and
tuples are held by value, and arrays by their address. Objects, dicts and rows are held by their index in a `Group`.
An attribute of all the objects in a group is again a list of values, and is copied when it is first used.

It may import what `trace.boundary` may.
"""
