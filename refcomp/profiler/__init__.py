"""The profiler: a listener that records where the time of a run goes. Start with `rc.profile`."""

from refcomp.profiler.footprints import footprint
from refcomp.profiler.peaks import Peaks, measure_peaks
from refcomp.profiler.profile import Profile, Row, load

__all__ = ["Peaks", "Profile", "Row", "footprint", "load", "measure_peaks"]
