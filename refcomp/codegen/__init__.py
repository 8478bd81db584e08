"""Code generation: from loops to numba source, and from source to machine code."""
