"""The profiler: a listener that records where the time of a run goes."""
