"""Lab 10: timelines and streams. The task is in README.md."""


def timeline(waits, durations):
    """A dict from each op's name to its (start, end), on unlimited streams."""
    spans = {}
    for name, others in waits.items():
        start = max((spans[other][1] for other in others), default=0)
        spans[name] = start, start + durations[name]
    return spans


def behind(waits, durations):
    """For each op, the longest path from its start to the end of the graph."""
    paths = dict(durations)
    for name in reversed(waits):
        for other in waits[name]:
            paths[other] = max(paths[other], durations[other] + paths[name])
    return paths


def slack(waits, durations):
    """A dict from each op's name to the delay that would cost nothing."""
    spans, paths = timeline(waits, durations), behind(waits, durations)
    total = max(end for _, end in spans.values())
    return {name: total - paths[name] - start for name, (start, _) in spans.items()}


def schedule(waits, durations, count):
    """A list of (name, stream), in an order in which the ops can run."""
    paths, free, ends, placed = behind(waits, durations), [0] * count, {}, []
    while len(ends) < len(waits):
        stream = free.index(min(free))
        starts = {
            name: max([free[stream], *(ends[other] for other in others)])
            for name, others in waits.items()
            if name not in ends and all(other in ends for other in others)
        }
        name = min(starts, key=lambda name: (starts[name], -paths[name]))
        free[stream] = ends[name] = starts[name] + durations[name]
        placed.append((name, stream))
    return placed
