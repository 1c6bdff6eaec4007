"""Measurements, each a ratio taken within one run. Start one with `python -m benchmarks.NAME`."""
