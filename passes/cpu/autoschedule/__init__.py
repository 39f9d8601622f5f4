"""Cost models, which choose the steps of a kernel's schedule. They may import `cpu.verbs` and `schedule`."""
