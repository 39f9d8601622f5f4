"""The callees that are not simply inlined: built-in and library functions, decorated ones and those without source.

It is part of the interpreter, whose `calls` it imports and is called by.
"""
