"""Transformations of the IR, one a file. `pipeline` lists their order."""
