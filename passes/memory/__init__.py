"""Decides where buffers live and when they are freed. It may import `passes.analysis`."""
