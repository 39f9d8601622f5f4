"""The verbs of a schedule that only the CPU has, one a file. `registry` lists them. They may import `schedule`."""
