"""Emission: writing a scheduled nest out as plain statements, and the analyses that read them.

    stages --phases, accumulators--> statements --expand, peeling, vectors--> statements

The first form still has marks and guards; the `printer` shows it and the `evaluator` runs it. The
second is what the code generator spells, and what `cost` counts with its `cache_model`. `routine`
cuts a nest into functions, and `registers` says which local buffers need no memory.
"""
