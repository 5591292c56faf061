"""Splits and metrics. Takes DataFrames and knows no model."""
