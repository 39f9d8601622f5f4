"""Passes that clean up a graph at any level. They may import `passes.analysis`."""
