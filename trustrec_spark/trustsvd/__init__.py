"""Trust-augmented SVD++: its two objectives, the user solver and the trainer."""
