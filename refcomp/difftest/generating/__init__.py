"""Generating: random graphs to test, and smaller ones that still fail.

Read `case`, `draft`, `choices` and `generator`, then `shrinker`.
"""
