"""All that depends on the operating system, the processor or CPython's memory layout.

It may import `runtime.calling` and `toolchain`.
"""
