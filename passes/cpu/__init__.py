"""The passes that only the CPU runs. They may import `schedule` and the passes of every target."""
