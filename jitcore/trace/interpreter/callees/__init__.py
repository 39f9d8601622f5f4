"""The callees that are not simply inlined: built-in, library, decorated, recursive and sourceless functions.

It is part of the interpreter, whose `calls` it imports and is called by.
"""
