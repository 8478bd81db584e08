"""What tuning found: its file, and the schedules that follow from it. `tuning` does the search."""

from refcomp.tuned.schedules import schedule_from

__all__ = ["schedule_from"]
