"""Programs that pass a few mutable objects between names and containers, on paths that only a run decides."""
