"""Numerics on plain arrays, in NumPy and Numba. Nothing here imports pyspark."""
