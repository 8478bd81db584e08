"""Benchmarks: refcomp beside other runtimes, as ratios measured in one run."""
