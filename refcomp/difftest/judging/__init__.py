"""Judging: is a result right, and if not, which stage made it wrong?

Read `bounds`, `rounding` and `verdict`, then `blame`, which uses `hazards` and `isolation`.
"""
