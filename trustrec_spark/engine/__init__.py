"""User blocks, broadcast, rounds and top-N: the only code that knows about partitions."""
