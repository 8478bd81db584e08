"""Lab 12: a dependency engine. The task is in README.md."""


class Scoreboard:
    """Decides when each task may start."""

    def __init__(self):
        self.pending = {}  # from an unfinished task to its reads, its writes and what it waits for

    def push(self, task, reads, writes):
        """Add a task. Return True if it can start now."""
        reads, writes = set(reads), set(writes)
        blockers = {
            other
            for other, (read, written, _) in self.pending.items()
            if written & (reads | writes) or read & writes
        }
        self.pending[task] = reads, writes, blockers
        return not blockers

    def finish(self, task):
        """A task has ended. Return a list of the tasks that can now start."""
        del self.pending[task]
        ready = []
        for other, (_, _, blockers) in self.pending.items():
            if blockers == {task}:
                ready.append(other)
            blockers.discard(task)
        return ready


def skipped(tasks, failed):
    """A list of the numbers of the tasks that are skipped because task `failed` fails."""
    spoiled, result = set(tasks[failed][1]), []
    for task, (reads, writes) in enumerate(tasks):
        if task > failed and spoiled & {*reads, *writes}:
            spoiled.update(writes)
            result.append(task)
    return result


def rename(tasks):
    """The list of (reads, writes), with a new name for each write."""
    current, result = {}, []
    for task, (reads, writes) in enumerate(tasks):
        seen = [current.get(name, name) for name in reads]
        current |= {name: f"{name}.{task}" for name in writes}
        result.append((seen, [current[name] for name in writes]))
    return result
