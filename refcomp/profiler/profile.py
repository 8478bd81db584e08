"""A profile: one run's times and footprints, as data, as a table and as files."""

from __future__ import annotations

import copy
import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from refcomp.compiler import OBSERVERS, Hook
from refcomp.disk import PathLike, write_atomically
from refcomp.events import listening
from refcomp.ir import Graph
from refcomp.ir.errors import InputError
from refcomp.ir.lengths import in_words
from refcomp.ir.printable import printable
from refcomp.profiler.chrome import to_trace
from refcomp.profiler.recorder import Recorder
from refcomp.profiler.sections import document
from refcomp.profiler.stored import read_profile
from refcomp.streams import read_durations

MOST_ORIGINS = 3  # under each row of the table


@dataclass(frozen=True)
class Row:
    """One op or kernel, as the table shows it."""

    name: str
    milliseconds: float
    share: float
    """Of the time of all the run's ops, from 0 to 1. Ops that a filter left out count too."""
    gflops: float
    gbytes_per_second: float
    fuses: Sequence[str]
    origins: Sequence[str]
    trips: int | None = None
    """For a kernel in a loop or a branch, how often it ran. Its time is that of all its trips."""

    @property
    def how_often(self) -> str:
        if self.trips is None:
            return ""
        return {0: "never ran", 1: "1 trip"}.get(self.trips, f"{self.trips:,} trips")

    @property
    def ops(self) -> str:
        return ", ".join(f"{op} ×{n}" if n > 1 else op for op, n in Counter(self.fuses).items())


class Profile:
    """What `rc.profile` and `rc.profiler.load` give. It is filled in when the block ends."""

    def __init__(self) -> None:
        self.source: Any = None
        """The Graph, Program or Engine that ran. A profile from a file has none."""
        self.passes: Sequence[tuple[str, Graph]] = ()
        """The graph after each pass, if the Program was compiled inside the block."""
        self._document: Mapping[str, Any] | None = None

    def to_dict(self) -> dict[str, Any]:
        """What `save` writes."""
        return copy.deepcopy(dict(self._recorded))

    @property
    def seconds(self) -> float:
        """From the run's start to the end of its last op."""
        return float(self._recorded["seconds"])

    @property
    def lengths(self) -> dict[str, int]:
        """How long each dynamic dimension was in this run. Footprints are counted for these."""
        return dict(self._recorded.get("lengths", {}))

    def rows(self) -> list[Row]:
        """Every op, the slowest first. Time spent waiting is not counted."""
        durations, rows = read_durations(self._recorded), []
        total = sum(durations.values()) + 1e3 * sum(self._recorded.get("left_out", {}).values())
        for name, ms in sorted(durations.items(), key=lambda item: -item[1]):
            own = self._recorded["opr_footprint"].get(name, {})
            gflops, gbytes = (ms and own.get(x, 0) / ms / 1e6 for x in ("computation", "memory"))
            fuses, origins = own.get("fuses", ()), own.get("origins", ())
            share = ms and ms / total
            rows.append(Row(name, ms, share, gflops, gbytes, fuses, origins, own.get("trips")))
        return rows

    def table(self, top: int = 10) -> str:
        """The `top` hottest kernels, each with the ops and the source lines that it fuses."""
        rows, about = self.rows(), self._recorded
        unit = {"jit": "kernel", "engine": "task"}.get(about["engine"], "op")
        engine = f" on the {about['engine']}" if about["engine"] else ""
        lengths = f", with {in_words(self.lengths)}" if self.lengths else ""
        title = f"{about['name']}{engine}{lengths}: {self.seconds * 1e3:.3f} ms"
        if about["runs"] > 1:
            title += f", the median of {about['runs']} runs"
        if left_out := about.get("left_out"):
            title += f". Only waits and copies: {len(rows)} of {len(rows) + len(left_out)} {unit}s"
        lines = [title, "", f"{'ms':>9}  {'share':>6}  {'GFLOP/s':>7}  {'GB/s':>7}  {unit}"]
        for row in rows[:top]:
            rates = (f"{x:7.2f}" if x else " " * 7 for x in (row.gflops, row.gbytes_per_second))
            figures = f"{row.milliseconds:9.3f}  {row.share:6.1%}  {'  '.join(rates)}"
            origins = list(row.origins)
            if len(origins) > MOST_ORIGINS + 1:
                origins[MOST_ORIGINS:] = [f"and {len(origins) - MOST_ORIGINS} more"]
            name = f"{row.name} ({row.how_often})" if row.how_often else row.name
            lines.append(f"{figures}  {name}" + (f": {row.ops}" if row.fuses else ""))
            lines += [f"{'':{len(figures)}}    {origin}" for origin in origins]
        if rest := rows[top:]:
            ms, share = sum(r.milliseconds for r in rest), sum(r.share for r in rest)
            lines.append(f"{ms:9.3f}  {share:6.1%}  {'':16}  and {len(rest)} more")
        return "\n".join(map(printable, lines))

    def save(self, path: PathLike) -> None:
        """Write the JSON that `rc.profiler.load` and `rc.streams.simulate` read."""
        write_atomically(path, json.dumps(self._recorded, indent=1) + "\n")

    def save_trace(self, path: PathLike) -> None:
        """Write Chrome's trace format, for Perfetto."""
        write_atomically(path, json.dumps(to_trace(self._recorded)) + "\n")

    def __repr__(self) -> str:
        return self.table() if self._document else "<Profile: nothing recorded>"

    @property
    def _recorded(self) -> Mapping[str, Any]:
        if self._document is None:
            raise InputError(
                "the profile is empty. Run a Program, the interpreter or an engine inside "
                "`with rc.profile():`, and read the profile after the block."
            )
        return self._document


def load(path: PathLike) -> Profile:
    """Read what `Profile.save` or `refcomp profile --json` wrote, or MegEngine's four sections."""
    profile = Profile()
    profile._document = read_profile(path)
    return profile


@contextmanager
def recording(only_waits_and_copies: bool = False) -> Iterator[Profile]:
    """Listen to runs, and to compiles for the sake of their passes, until the block ends."""
    profile, recorder = Profile(), Recorder()
    compiled = WeakKeyDictionary[Any, list[tuple[str, Graph]]]()

    def observer(_: str) -> Hook:
        passes: list[tuple[str, Graph]] = []

        def hook(stage: str, result: Any) -> None:
            if isinstance(result, Graph):
                passes.append((stage, result))
            elif stage == "program":
                compiled[result] = passes

        return hook

    OBSERVERS.append(observer)
    try:
        with listening(recorder):
            yield profile
    finally:
        OBSERVERS.remove(observer)
        if run := recorder.typical():
            profile._document = document(run, len(recorder.runs), only_waits_and_copies)
            profile.source = run.source
            profile.passes = compiled.get(run.source, ())
