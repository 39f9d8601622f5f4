"""Passes that clean up the IR at any level. They may import `analysis`."""
