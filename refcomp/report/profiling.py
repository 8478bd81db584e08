"""`rc.profile`: record a block, and write the files that were asked for when it ends."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from refcomp.disk import PathLike, write_atomically
from refcomp.profiler import Profile, measure_peaks
from refcomp.profiler.profile import recording
from refcomp.report.page import explorer


@contextmanager
def profile(
    *,
    json: PathLike | None = None,
    trace: PathLike | None = None,
    html: PathLike | None = None,
    only_waits_and_copies: bool = False,
    peaks: bool = True,
) -> Iterator[Profile]:
    """Profile the Program, interpreted graph or engine that runs inside the block.

    Of several runs, the profile is the one of median length. Running something else, such as a
    recompiled Program, clears the records. Compile inside the block to see the passes on the page.

    Args:
        json: Where to save the profile.
        trace: Where to save it in Chrome's trace format.
        html: Where to save the explorer.
        only_waits_and_copies: Keep only the ops that wait for another stream, or that copy.
        peaks: Measure this machine for the page's roofline, which takes a few seconds.
    """
    with recording(only_waits_and_copies) as recorded:
        yield recorded
    if json is not None:
        recorded.save(json)
    if trace is not None:
        recorded.save_trace(trace)
    if html is not None:
        target, roofs = getattr(recorded.source, "target", None), None
        if peaks and any(row.gflops for row in recorded.rows()):
            roofs = measure_peaks(target and target.threads)
        write_atomically(html, explorer(recorded, roofs))
