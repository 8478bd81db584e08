"""Campaigns: many trials, in other processes, with a record on disk.

Read `targets`, `trial` and `worker`, then `findings`, `progress` and `campaign`.
"""
