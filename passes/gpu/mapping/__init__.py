"""Maps loop nests to blocks and threads. A file with a leading underscore is a helper, not a pass."""
