"""The nightly run. `run.py` has its stages in order."""
