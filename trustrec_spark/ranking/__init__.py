"""From candidates to lists: the ranker, its fitting, and reasons."""
