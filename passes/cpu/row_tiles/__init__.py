"""The parts of `fuse_bands`: the statements that can run a tile of rows at a time, and which of them go together."""
