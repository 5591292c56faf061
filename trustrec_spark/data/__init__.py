"""Interactions, the catalogue, and what their values mean. Knows no Spark."""
