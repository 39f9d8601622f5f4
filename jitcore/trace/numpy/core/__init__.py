"""What every NumPy handler is built from: arrays, their attributes, memory order and indices."""
