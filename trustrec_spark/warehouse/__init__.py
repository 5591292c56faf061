"""Publishing runs so that readers see one whole run or another."""
