"""Random NumPy programs, to test tracing against NumPy itself.

Read `script` (what a program is), `statements` and `writer` (how one is made), and `comparing`.
"""
