"""Passes that choose a kernel's schedule for the CPU, as steps of the schedule language."""
