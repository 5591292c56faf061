"""From scores to lists: the blend of signals, list rules and reasons."""
