"""Local rewrites of scheduled CPU loops: stores, prefetches and divisions."""
