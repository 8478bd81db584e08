"""A profile in Chrome's trace format, which Perfetto opens. Its times are in microseconds."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

STREAMS, THREADS = 1, 2  # the viewer takes these for two processes, and gives each a group of rows


def to_trace(profile: Mapping[str, Any]) -> dict[str, Any]:
    """One complete event for each op on its stream, and one for each task on its thread."""
    spans: list[dict[str, Any]] = []
    rows: dict[tuple[int, str], int] = {}

    def add(group: int, row: object, name: str, begin: float, end: float, args: Any) -> None:
        spans.append(
            {
                "name": name,
                "cat": "device" if group == STREAMS else "host",
                "ph": "X",
                "pid": group,
                "tid": rows.setdefault((group, str(row)), len(rows) + 10),
                "ts": begin * 1e6,
                "dur": (end - begin) * 1e6,
                "args": args,
            }
        )

    for name, streams in profile["device"].items():
        for stream, span in streams.items():
            waited = {"waited_us": (span["kern"] - span["start"]) * 1e6}
            args = waited | profile["opr_footprint"].get(name, {})
            add(STREAMS, stream, name, span["kern"], span["end"], args)
        tasks = profile["opr_internal_pf"].get(name, {}).get("tasks", [])
        for task in tasks:
            add(THREADS, task["worker"], name, task["start"], task["end"], task)
        if not tasks:
            for thread, span in profile["host"].get(name, {}).items():
                add(THREADS, thread, name, span["kern"], span["end"], {})

    words = {STREAMS: "stream", THREADS: "thread"}
    labels = [("process_name", group, 0, f"{word}s") for group, word in words.items()]
    labels += [("thread_name", g, tid, f"{words[g]} {row}") for (g, row), tid in rows.items()]
    metadata = [
        {"name": kind, "ph": "M", "pid": group, "tid": tid, "args": {"name": label}}
        for kind, group, tid, label in labels
    ]
    return {"traceEvents": metadata + spans, "displayTimeUnit": "ms"}
