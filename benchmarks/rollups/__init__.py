"""Measures what `evaluate` and the rollups cost the store of a large, simulated fleet."""
